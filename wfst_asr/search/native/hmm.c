/* One frame of an HMM graph, whose arcs read score columns. Whether an arc is within the beam cannot be predicted, so
 * candidates are first listed without branching on it, and only then taken. A list grows by writing past its end, and
 * counting the item only if it is wanted. */
#include "search/native/closure.h"

static void arrive(Search *search, Token *token, const PendingLetters *none) {
    /* It has read no column, so its cost cannot be compared with the pruning costs of those that have. */
    const float pruning_cost = search->next_best < 0 ? token->cost : INFINITY;
    token->last_label = (uint16_t)token->state->column; /* as a token that stays here has */
    if (token->cost < search->next_cutoff && offer_token(search, *token, NO_OLABEL, pruning_cost) &&
        token->state->epsilons)
        follow_epsilons(search, token, arrive, none);
}

void hmm_start(Search *search, Token token) { arrive(search, &token, NULL); }

INLINE bool make_room(Search *search, Candidates *candidates, int64_t n) {
    return check_memory(search, RESERVE(candidates->at, candidates->capacity, n));
}

/* List the self-loops within the beam, and the first arc of each token that may move. Return the cutoff so far. */
static float list_loops(Search *search, Frame frame) {
    const Token *tokens = search->current.at;
    const float lm_weight = search->options.lm_weight, beam = search->beam, current_cutoff = search->current_cutoff;
    Candidate *loops = search->loops.at, *untried = search->untried.at;
    int32_t n_loops = 0, n_untried = 0;
    float cutoff = INFINITY;
    for (int32_t i = 0, n = search->current.n; i < n; i++) {
        const State *state = tokens[i].state;
        const float cost = tokens[i].cost;
        const float pruning_cost = cost + lm_weight * state->loop + frame.pruning_costs[state->column];
        if (!(cost < current_cutoff))
            continue;
        if (RARELY(pruning_cost + beam < cutoff))
            cutoff = cutoff_from(search, state, pruning_cost, cutoff);
        PREFETCH(arcs_of(state));
        loops[n_loops] = (Candidate){NULL, i, pruning_cost};
        n_loops += pruning_cost < cutoff;
        untried[n_untried] = (Candidate){arcs_of(state), i, cost};
        n_untried += (state->emitting > 0) & (cost + frame.least_pruning_cost < cutoff);
    }
    search->loops.n = n_loops;
    search->untried.n = n_untried;
    return cutoff;
}

/* List the arcs within the beam, a round at a time: every token's first, then the second if it can afford one. */
static float list_moves(Search *search, Frame frame, float cutoff) {
    const Token *tokens = search->current.at;
    const float lm_weight = search->options.lm_weight, beam = search->beam;
    Candidate *untried = search->untried.at;
    int32_t n_moves = 0, n_untried = search->untried.n;
    for (int32_t round = 1; n_untried && make_room(search, &search->moves, (int64_t)n_moves + n_untried); round++) {
        Candidate *moves = search->moves.at;
        const int32_t n = n_untried;
        n_untried = 0;
        for (int32_t i = 0; i < n; i++) {
            const Candidate move = untried[i];
            const float cost = move.cost + lm_weight * move.arc->cost;
            const float pruning_cost = cost + frame.pruning_costs[move.arc->label];
            if (RARELY(pruning_cost + beam < cutoff))
                cutoff = cutoff_from(search, target_of(move.arc), pruning_cost, cutoff);
            PREFETCH(move.arc + 2);
            moves[n_moves] = (Candidate){move.arc, move.token, pruning_cost};
            n_moves += pruning_cost < cutoff;
            untried[n_untried] = (Candidate){move.arc + 1, move.token, move.cost};
            n_untried += (round < tokens[move.token].state->emitting) & (cost + frame.least_pruning_cost < cutoff);
        }
        search->moves.n = n_moves;
        if (RARELY(n_moves > crowd_size(search))) {
            cutoff = prune_candidates(search, &search->moves, cutoff);
            n_moves = search->moves.n;
        }
    }
    search->moves.n = n_moves;
    return cutoff;
}

INLINE void read_column(Token *token, Frame frame, int32_t column) {
    token->last_label = (uint16_t)column;
    token->cost += frame.costs[token->last_label];
}

static void take_candidates(Search *search, Frame frame, float cutoff) {
    const Token *tokens = search->current.at;
    const float lm_weight = search->options.lm_weight;
    for (const Candidate *loop = search->loops.at, *end = loop + search->loops.n; loop < end; loop++)
        if (loop->cost < cutoff) {
            Token token = tokens[loop->token];
            add_graph_cost(&token, lm_weight * token.state->loop);
            read_column(&token, frame, token.state->column);
            offer_token(search, token, NO_OLABEL, loop->cost);
        }
    for (const Candidate *move = search->moves.at, *end = move + search->moves.n; move < end; move++)
        if (move->cost < cutoff) {
            Token token = tokens[move->token];
            add_graph_cost(&token, lm_weight * move->arc->cost);
            read_column(&token, frame, move->arc->label);
            token.state = target_of(move->arc);
            PREFETCH(token.state);
            offer_token(search, token, move->arc->olabel, move->cost);
        }
}

INLINE float look_ahead_of(const Token *token, Frame frame) {
    return frame.pruning_costs[token->last_label] - frame.costs[token->last_label];
}

/* List, as `moves`, the arcs that use no frame from the new tokens below `word_cutoff`. The n-gram is not asked about a
 * word whose LM look-ahead, which its arc gives back, is already beyond the beam. */
static void list_word_ends(Search *search, Frame frame, float word_cutoff) {
    const Token *tokens = search->next.at;
    const float lm_weight = search->options.lm_weight, cutoff = search->next_cutoff;
    const float *word_costs = search->graph.word_costs;
    Candidate *sources = search->untried.at;
    int32_t n_sources = 0, n_ends = 0;
    for (int32_t i = 0, n = search->next.n; i < n; i++) {
        const float pruning_cost = tokens[i].cost + look_ahead_of(tokens + i, frame);
        sources[n_sources] = (Candidate){NULL, i, pruning_cost};
        n_sources += (pruning_cost < word_cutoff) & (tokens[i].state->epsilons > 0);
    }
    for (int32_t i = 0; i < n_sources; i++) {
        const State *state = tokens[sources[i].token].state;
        if (!make_room(search, &search->moves, (int64_t)n_ends + state->epsilons))
            break;
        Candidate *ends = search->moves.at;
        for (const Arc *arc = epsilons_of(state), *end = arc + state->epsilons; arc < end; arc++) {
            ends[n_ends] = (Candidate){arc, sources[i].token, sources[i].cost};
            n_ends += !word_costs || arc->label != WORD ||
                      sources[i].cost + lm_weight * (arc->cost + word_costs[arc->olabel]) < cutoff;
        }
    }
    search->moves.n = n_ends;
}

/* Those arcs end words and start the next, which is costly and seldom repays a token that is far behind: so they have
 * a narrower beam of their own. */
static void end_words(Search *search, Frame frame) {
    const float cutoff = search->next_cutoff;
    const float word_cutoff = cutoff - (1 - search->options.word_share) * search->beam;
    const Candidates *ends = &search->moves;
    if (!make_room(search, &search->untried, search->next.n))
        return;
    list_word_ends(search, frame, word_cutoff);
    if (search->graph.lm)
        prefetch_word_ends(search, ends);
    for (int32_t i = 0; i < ends->n && search->status == OK; i++) {
        const Token *token = search->next.at + ends->at[i].token;
        if (cutoff < INFINITY) /* otherwise these arcs are the first to give it a value */
            search->next_cutoff = word_cutoff - look_ahead_of(token, frame);
        follow_epsilon(search, token, ends->at[i].arc, arrive, NULL);
    }
    if (cutoff < INFINITY)
        search->next_cutoff = cutoff;
}

void hmm_step(Search *search, Frame frame) {
    if (!make_room(search, &search->loops, search->current.n) ||
        !make_room(search, &search->untried, search->current.n))
        return;
    float cutoff = list_loops(search, frame);
    cutoff = list_moves(search, frame, cutoff);
    take_candidates(search, frame, cutoff);
    end_words(search, frame);
}
