/* One frame of an HMM graph, whose arcs read score columns. Whether a step is within the beam cannot be predicted, so
 * steps are first listed without branching on it, and only then taken. */
#include "search/native/tokens.h"

typedef void Rest;
#include "search/native/closure.h"

static void arrive(Search *search, Token *token, const Rest *rest) {
    float outlook = search->next_best < 0 ? token->cost : INFINITY; /* it reads no column, so it has none to compare */
    token->held = (uint16_t)token->state->column; /* as a token that stays here has */
    if (token->cost < search->cutoff && place(search, *token, NO_OLABEL, outlook) && token->state->epsilons)
        follow_epsilons(search, token, rest);
}

void hmm_start(Search *search, Token token) { arrive(search, &token, NULL); }

INLINE bool make_room(Search *search, Steps *steps, int64_t n) {
    return reserve(&steps->at, &steps->room, n, sizeof *steps->at) || (search->status = NO_MEMORY, false);
}

/* List the self-loops within the beam, and the first arc of each token that may move. Return the cutoff so far. */
static float list_stays(Search *search, Frame frame) {
    const Token *tokens = search->current.at;
    const float scale = search->options.lm_weight, beam = search->beam, limit = search->limit;
    Step *stays = search->stays.at, *untried = search->untried.at;
    int32_t n_stays = 0, n_untried = 0;
    float cutoff = INFINITY;
    for (int32_t i = 0, n = search->current.n; i < n; i++) {
        const State *state = tokens[i].state;
        const float cost = tokens[i].cost, outlook = cost + scale * state->loop + frame.outlook[state->column];
        if (!(cost < limit))
            continue;
        if (RARELY(outlook + beam < cutoff))
            cutoff = cutoff_from(search, state, outlook, cutoff);
        PREFETCH(arcs_of(state));
        stays[n_stays] = (Step){NULL, i, outlook};
        n_stays += outlook < cutoff;
        untried[n_untried] = (Step){arcs_of(state), i, cost};
        n_untried += (state->emitting > 0) & (cost + frame.least < cutoff);
    }
    search->stays.n = n_stays, search->untried.n = n_untried;
    return cutoff;
}

/* List the arcs within the beam, a round at a time: every token's first, then the second of those that may afford it. */
static float list_moves(Search *search, Frame frame, float cutoff) {
    const Token *tokens = search->current.at;
    const float scale = search->options.lm_weight, beam = search->beam;
    Step *untried = search->untried.at;
    int32_t n_moves = 0, n_untried = search->untried.n;
    for (int32_t round = 1; n_untried && make_room(search, &search->moves, (int64_t)n_moves + n_untried); round++) {
        Step *moves = search->moves.at;
        const int32_t n = n_untried;
        n_untried = 0;
        for (int32_t i = 0; i < n; i++) {
            const Step step = untried[i];
            const float cost = step.cost + scale * step.arc->cost, outlook = cost + frame.outlook[step.arc->label];
            if (RARELY(outlook + beam < cutoff))
                cutoff = cutoff_from(search, target_of(step.arc), outlook, cutoff);
            PREFETCH(step.arc + 2);
            moves[n_moves] = (Step){step.arc, step.token, outlook};
            n_moves += outlook < cutoff;
            untried[n_untried] = (Step){step.arc + 1, step.token, step.cost};
            n_untried += (round < tokens[step.token].state->emitting) & (cost + frame.least < cutoff);
        }
    }
    search->moves.n = n_moves;
    return cutoff;
}

static void take_steps(Search *search, Frame frame, float cutoff) {
    const Token *tokens = search->current.at;
    const float scale = search->options.lm_weight;
    for (const Step *step = search->stays.at, *end = step + search->stays.n; step < end; step++)
        if (step->cost < cutoff) {
            Token token = tokens[step->token];
            charge(&token, scale * token.state->loop);
            token.cost += frame.costs[token.held = (uint16_t)token.state->column];
            place(search, token, NO_OLABEL, step->cost);
        }
    for (const Step *step = search->moves.at, *end = step + search->moves.n; step < end; step++)
        if (step->cost < cutoff) {
            Token token = tokens[step->token];
            charge(&token, scale * step->arc->cost);
            token.cost += frame.costs[token.held = (uint16_t)step->arc->label];
            PREFETCH(token.state = target_of(step->arc));
            place(search, token, step->arc->olabel, step->cost);
        }
}

/* What the frames to come are thought to cost a token. */
INLINE float ahead_of(const Token *token, Frame frame) { return frame.outlook[token->held] - frame.costs[token->held]; }

/* List the arcs that use no frame from the new tokens below `limit`. The n-gram is not asked about a word whose
 * look-ahead, which its arc gives back, is already beyond the beam. */
static void list_ends(Search *search, Frame frame, float limit) {
    const Token *tokens = search->next.at;
    const float scale = search->options.lm_weight, cutoff = search->cutoff, *word_costs = search->network.word_costs;
    Step *enders = search->untried.at;
    int32_t n_enders = 0, n_ends = 0;
    for (int32_t i = 0, n = search->next.n; i < n; i++) {
        enders[n_enders] = (Step){NULL, i, tokens[i].cost + ahead_of(tokens + i, frame)};
        n_enders += (enders[n_enders].cost < limit) & (tokens[i].state->epsilons > 0);
    }
    for (int32_t i = 0; i < n_enders; i++) {
        const Token *token = tokens + enders[i].token;
        if (!make_room(search, &search->moves, (int64_t)n_ends + token->state->epsilons))
            break;
        Step *ends = search->moves.at;
        const Arc *arc = arcs_of(token->state) + token->state->emitting;
        for (const Arc *end = arc + token->state->epsilons; arc < end; arc++) {
            ends[n_ends] = (Step){arc, enders[i].token, enders[i].cost};
            n_ends += !word_costs || arc->label != WORD ||
                      enders[i].cost + scale * (arc->cost + word_costs[arc->olabel]) < cutoff;
        }
    }
    search->moves.n = n_ends;
}

/* Those arcs end words and start the next, which is costly and seldom repays a token that is far behind. */
static void end_words(Search *search, Frame frame) {
    const float cutoff = search->cutoff, limit = cutoff - (1 - search->options.word_share) * search->beam;
    const Steps *ends = &search->moves;
    if (!make_room(search, &search->untried, search->next.n))
        return;
    list_ends(search, frame, limit);
    if (search->network.lm)
        foresee_words(search, ends);
    for (int32_t i = 0; i < ends->n && search->status == OK; i++) {
        const Token *token = search->next.at + ends->at[i].token;
        if (cutoff < INFINITY) /* otherwise these arcs are the first to give it a value */
            search->cutoff = limit - ahead_of(token, frame);
        follow(search, token, ends->at[i].arc, NULL);
    }
    if (cutoff < INFINITY)
        search->cutoff = cutoff;
}

void hmm_step(Search *search) {
    const Frame frame = unqueue_frame(search);
    if (!make_room(search, &search->stays, search->current.n) || !make_room(search, &search->untried, search->current.n))
        return;
    take_steps(search, frame, list_moves(search, frame, list_stays(search, frame)));
    end_words(search, frame);
}
