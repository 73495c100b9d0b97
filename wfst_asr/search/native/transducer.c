/* One step of a transducer's graph. It is CTC with no repeat rule, and with a row of scores for each predictor context.
 *
 * A token's `last_label` is the index of its context, which also says in which frame the token wakes. A frame takes a
 * step for each symbol that may be emitted in it. The caller runs the networks between the steps. */
#include "search/native/tokens.h"

enum {
    MAX_CONTEXTS = UINT16_MAX, /* which `last_label` can index */
    CONTEXT_BITS = 17,         /* so the table is at most half full */
    LABEL_BITS = 16,
};

/* A blank that the network rules out costs this much, so that some token always goes on. */
static const float DEAREST_BLANK = 1e4f;

/* A context with more regret than this above the least may be making up its words, as the six tokens of `Mm-hmm.` in a
 * pause. With 1.5 to 3, Parakeet lost neither short commands to those nor the speech of meetings to a deaf path. */
static const float TRUSTED_REGRET = 2;

/* A context as it is ranked for pruning. */
typedef struct {
    float cost;
    int32_t context;
    const Token *best;
} Ranked;

struct Predictor {
    TransducerRules rules;
    int32_t n_current, n_awake, n_next;
    int32_t n_symbols; /* that the tokens which are awake have emitted in this frame */
    int32_t deaf_before;
    float most_credit; /* that a subgraph promises */
    int32_t *links;    /* by current token: the next that has its context, or -1 */
    int64_t links_capacity;
    PredictorContext current[MAX_CONTEXTS], next[MAX_CONTEXTS];
    Ranked ranked[MAX_CONTEXTS];
    uint16_t table[1 << CONTEXT_BITS]; /* 1 + the index of a context in `next`, or 0 */
};

bool transducer_init(Search *search, const TransducerRules *rules) {
    search->predictor = calloc(1, sizeof *search->predictor); /* most of its pages are never touched */
    if (search->predictor)
        search->predictor->rules = *rules;
    return search->predictor;
}

void transducer_free(Predictor *predictor) {
    if (predictor)
        free(predictor->links);
    free(predictor);
}

static PredictorContext after_label(const Search *search, PredictorContext context, int32_t label) {
    const TransducerRules *rules = &search->predictor->rules;
    const uint64_t whole = hash_append(context.id, label);
    const uint64_t recent = context.key << LABEL_BITS | (uint64_t)(label + 1);
    context.key = rules->key_labels ? recent & UINT64_MAX >> (64 - LABEL_BITS * rules->key_labels) : whole;
    context.parent = context.id;
    context.id = rules->is_stateless ? context.key : whole;
    context.label = label;
    memmove(context.emitted_at + 1, context.emitted_at, (DEAF_LABELS - 1) * sizeof *context.emitted_at);
    context.emitted_at[0] = 1 + search->frame;
    return context;
}

/* Return the index in `next` of the context with this key and frame, or -1 if there is no room for another. Where
 * several histories have one key, the cheapest stands for all. */
static int32_t find_context(Predictor *predictor, PredictorContext context) {
    uint64_t slot = first_slot(hash_append(mix(context.key), context.wake), CONTEXT_BITS);
    for (; predictor->table[slot]; slot = next_slot(slot, CONTEXT_BITS)) {
        PredictorContext *known = predictor->next + predictor->table[slot] - 1;
        if (known->key != context.key || known->wake != context.wake)
            continue;
        context.place = known->place;
        if (context.cost < known->cost)
            *known = context;
        return predictor->table[slot] - 1;
    }
    if (predictor->n_next == MAX_CONTEXTS)
        return -1;
    context.place = (int32_t)slot;
    predictor->next[predictor->n_next] = context;
    predictor->n_next++;
    predictor->table[slot] = (uint16_t)predictor->n_next;
    return predictor->n_next - 1;
}

/* The blank's backpointer ends the token before it, which must be left at least one frame. */
static int32_t blank_olabel(const Search *search, const Token *token) {
    const Backpointer *last = search->backpointers + token->backpointer;
    const int32_t olabel = FIRST_UNIT - search->graph.blank;
    return last->olabel == olabel || last->frame == search->frame ? NO_OLABEL : olabel;
}

/* What the tokens of one context may do in a step. With no column, they sleep. */
typedef struct {
    int32_t column;
    float cost, bonus;
} Move;

static void move_tokens(Search *search, const PredictorContext *from, PredictorContext to, Move move) {
    Predictor *predictor = search->predictor;
    const int32_t n_contexts = predictor->n_next, n_tokens = search->next.n;
    to.cost = from->cost + move.cost - move.bonus;
    const int32_t index = find_context(predictor, to);
    search->label_bonus = move.bonus;
    for (int32_t i = index < 0 ? -1 : from->place; i >= 0; i = predictor->links[i]) {
        Token token = search->current.at[i];
        token.cost += move.cost;
        add_graph_cost(&token, has_escaped(&token) ? 0 : -move.bonus);
        token.last_label = (uint16_t)index;
        if (!(token.cost < search->next_cutoff))
            continue;
        if (move.column < 0)
            offer_token(search, token, NO_OLABEL, token.cost);
        else if (move.column == search->graph.blank)
            offer_token(search, token, blank_olabel(search, &token), token.cost);
        else
            spell_column(search, &token, move.column);
    }
    search->label_bonus = 0;
    if (predictor->n_next > n_contexts && search->next.n == n_tokens) { /* the graph had no use for it */
        predictor->n_next--;
        predictor->table[predictor->next[index].place] = 0;
    }
}

/* Return the cost from which a context is not worth the networks' time, given the cutoff of tokens. */
static float context_cutoff(const Search *search, float cutoff) {
    return cutoff - (1 - search->predictor->rules.context_share) * search->beam;
}

/* Try one label with each of its likely durations, which are sorted. */
static void try_durations(Search *search, const PredictorContext *from, Move move, int32_t label,
                          const Label *durations) {
    const TransducerRules *rules = &search->predictor->rules;
    const bool is_blank = label == search->graph.blank;
    const bool may_stay = !is_blank && search->predictor->n_symbols + 1 < rules->max_symbols;
    const float label_cost = move.cost, credit = is_blank ? 0 : search->predictor->most_credit;
    PredictorContext to = is_blank ? *from : after_label(search, *from, label);
    to.regret += label_cost + search->best_score;
    for (const Label *duration = durations; duration < durations + rules->n_durations; duration++) {
        move.cost = label_cost + duration->cost;
        if (!(from->cost + move.cost - move.bonus - credit < context_cutoff(search, search->next_cutoff)))
            break;
        if (duration->cost - durations->cost > rules->duration_share * search->options.beam)
            break;
        to.wake = search->frame + max_int(duration->column, !may_stay);
        move_tokens(search, from, to, move);
    }
}

static void list_durations(const TransducerRules *rules, const float *scores, Label *durations) {
    for (int32_t i = 0; i < rules->n_durations; i++) {
        const Label duration = {rules->durations[i], scores ? -scores[i] : 0};
        int32_t j = i;
        for (; j && durations[j - 1].cost > duration.cost; j--)
            durations[j] = durations[j - 1];
        durations[j] = duration;
    }
}

/* The filler, which alignment adds as a last column, stands for the token that the network would emit. */
static void try_filler(Search *search, const PredictorContext *from, const Label *durations) {
    const Label *label = search->labels + (search->labels->column == search->graph.blank);
    if (label == search->labels + search->n_labels)
        return;
    const float cost = label->cost - search->best_score + search->predictor->rules.filler_cost;
    try_durations(search, from, (Move){search->graph.n_columns - 1, cost, 0}, label->column, durations);
}

static void expand_context(Search *search, int32_t index, const JoinerRows *rows) {
    const Predictor *predictor = search->predictor;
    const TransducerRules *rules = &predictor->rules;
    const size_t row = (size_t)index * (size_t)search->graph.n_columns;
    Label durations[MAX_DURATIONS];
    list_durations(rules, rows->durations ? rows->durations + index * rules->n_durations : NULL, durations);
    read_row(search, rows->labels + row, false);
    if (search->status != OK)
        return;
    if (list_labels(search, search->options.label_share * search->options.beam))
        search->best_score = 0; /* a flat row is a sure blank */
    if (!index && search->n_labels > 1)
        note_frame_margin(search);
    if (!index && !search->graph.is_silence[search->labels->column])
        search->speech_end = search->frame + 1;
    for (const Label *label = search->labels; label < search->labels + search->n_labels; label++) {
        Move move = {label->column, label->cost - search->best_score, 0};
        if (label->column == search->graph.blank)
            move.cost = min_float(move.cost, DEAREST_BLANK);
        else if (rows->bonuses)
            move.bonus = rows->bonuses[row + (size_t)label->column];
        try_durations(search, predictor->current + index, move, label->column, durations);
    }
    if (rules->filler_cost > 0)
        try_filler(search, predictor->current + index, durations);
}

static int by_rank(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return a->context - b->context;
}

/* Return a token's cost without the bonuses that it has only been promised. A word that lacks only its separator has
 * earned its own, or the last of a sentence would lose to any made-up word that ends it. */
static float earned_cost(const Search *search, const Token *token) {
    const float cost = token->cost + phrase_credit(search, token);
    if (search->predictor->most_credit > 0 && find_letter(token->state, search->graph.separator))
        return cost;
    return cutoff_from(search, token->state, cost, INFINITY) - search->beam;
}

/* Rank the contexts in `next` by their best tokens: with the bonuses that those have been promised, or without. */
static void rank_contexts(Search *search, bool with_credit) {
    Predictor *predictor = search->predictor;
    for (int32_t i = 0; i < predictor->n_next; i++)
        predictor->ranked[i] = (Ranked){INFINITY, i, search->current.at};
    for (const Token *token = search->current.at; token < search->current.at + search->current.n; token++) {
        Ranked *ranked = predictor->ranked + token->last_label;
        const float cost = with_credit ? token->cost : earned_cost(search, token);
        if (cost < ranked->cost)
            *ranked = (Ranked){cost, token->last_label, token};
    }
    qsort(predictor->ranked, (size_t)predictor->n_next, sizeof *predictor->ranked, by_rank);
}

/* Keep the best of the ranked contexts, but only `max_variants` whose best tokens are at one place in the graph. */
static void keep_best(Predictor *predictor, float cutoff) {
    const TransducerRules *rules = &predictor->rules;
    int32_t n_kept = 0;
    for (int32_t i = 0; i < predictor->n_next && n_kept < rules->max_contexts; i++) {
        const Ranked *ranked = predictor->ranked + i;
        const Token *best = ranked->best;
        int32_t n_variants = 0;
        for (const Ranked *better = predictor->ranked; better < ranked && n_variants < rules->max_variants; better++)
            n_variants += better->best->state == best->state && better->best->lm_state == best->lm_state;
        if (ranked->cost < cutoff && (!rules->max_variants || n_variants < rules->max_variants)) {
            predictor->next[ranked->context].place = 0;
            n_kept++;
        }
    }
}

/* A predictor that has missed a word may give the blank for free from then on, and so beat any long sentence. So a
 * context is dropped as deaf if a chosen and trusted one has emitted DEAF_LABELS since it last did. Return that bound
 * on emitted_at. */
static int32_t deaf_before(const Predictor *predictor) {
    if (predictor->rules.context_share == 1)
        return 0;
    const PredictorContext *end = predictor->next + predictor->n_next;
    float least_regret = INFINITY;
    for (const PredictorContext *context = predictor->next; context < end; context++)
        if (!context->place)
            least_regret = min_float(least_regret, context->regret);
    int32_t bound = 0;
    for (const PredictorContext *context = predictor->next; context < end; context++)
        if (!context->place && context->regret < least_regret + TRUSTED_REGRET)
            bound = max_int(bound, context->emitted_at[DEAF_LABELS - 1]);
    return bound;
}

/* Keep the best contexts by each ranking, so that promised bonuses cannot crowd out the model's own choice. A context
 * in `next` is left with `place` 0 if it is kept, and -1 if not. */
static void choose_contexts(Search *search) {
    Predictor *predictor = search->predictor;
    for (int32_t i = 0; i < predictor->n_next; i++) {
        predictor->table[predictor->next[i].place] = 0;
        predictor->next[i].place = -1;
    }
    predictor->next[search->current.at->last_label].place = 0;
    const float cutoff = context_cutoff(search, search->next_cutoff);
    rank_contexts(search, predictor->most_credit == 0);
    keep_best(predictor, cutoff);
    predictor->deaf_before = deaf_before(predictor); /* what is emitted only for a promise is no sign of speech */
    if (predictor->most_credit > 0) {
        rank_contexts(search, true);
        keep_best(predictor, cutoff);
    }
}

/* Most tokens go with their contexts, so `max_active` counts only those that stay. Counting all, the first letters of a
 * list would crowd out the tokens that spell, and leave only dead ends. */
static float staying_cutoff(const Search *search) {
    int32_t n = 0;
    for (const Token *token = search->current.at; token < search->current.at + search->current.n; token++)
        n += search->predictor->next[token->last_label].place >= 0;
    return n > search->options.max_active ? search->current_cutoff : search->next_cutoff;
}

/* List the chosen contexts, cheapest first, and drop the tokens of the others. */
static void prune_contexts(Search *search) {
    Predictor *predictor = search->predictor;
    choose_contexts(search);
    search->current_cutoff = staying_cutoff(search);
    predictor->n_current = 0;
    for (const Ranked *ranked = predictor->ranked; ranked < predictor->ranked + predictor->n_next; ranked++) {
        PredictorContext *context = predictor->next + ranked->context;
        if (context->place < 0)
            continue;
        context->cost = ranked->cost;
        context->place = predictor->n_current;
        predictor->current[predictor->n_current] = *context;
        predictor->n_current++;
    }
    int32_t n_kept = 0;
    for (int32_t i = 0; i < search->current.n; i++) {
        Token token = search->current.at[i];
        const int32_t place = predictor->next[token.last_label].place;
        if (place < 0 || (i && !(token.cost < search->current_cutoff)))
            continue;
        token.last_label = (uint16_t)place;
        search->current.at[n_kept] = token;
        n_kept++;
    }
    search->current.n = n_kept;
    predictor->n_next = 0;
}

/* Put the contexts that are awake first, in their order, and link each to its tokens. */
static void wake_contexts(Search *search) {
    Predictor *predictor = search->predictor;
    predictor->n_awake = 0;
    if (!check_memory(search, RESERVE(predictor->links, predictor->links_capacity, search->current.n)))
        return;
    for (int32_t i = 0; i < predictor->n_current; i++)
        predictor->n_awake += predictor->current[i].wake <= search->frame;
    int32_t n_awake = 0, n_asleep = 0;
    for (int32_t i = 0; i < predictor->n_current; i++) {
        const bool is_awake = predictor->current[i].wake <= search->frame;
        const int32_t place = is_awake ? n_awake : predictor->n_awake + n_asleep;
        n_awake += is_awake;
        n_asleep += !is_awake;
        predictor->ranked[i].context = place;
        predictor->next[place] = predictor->current[i];
        predictor->next[place].place = -1;
    }
    memcpy(predictor->current, predictor->next, (size_t)predictor->n_current * sizeof *predictor->next);
    for (int32_t i = search->current.n - 1; i >= 0; i--) {
        Token *token = search->current.at + i;
        token->last_label = (uint16_t)predictor->ranked[token->last_label].context;
        predictor->links[i] = predictor->current[token->last_label].place;
        predictor->current[token->last_label].place = i;
    }
}

static Awake awake(Search *search) {
    const Predictor *predictor = search->predictor;
    const int32_t n_awake = search->status == OK ? predictor->n_awake : 0;
    return (Awake){predictor->current, n_awake, predictor->n_current};
}

static void end_step(Search *search) {
    if (!search->next.n) { /* only a fault leaves none */
        search->predictor->n_awake = 0;
        return;
    }
    close_frame(search);
    search->beam = search->options.beam; /* a crowd of tokens need not narrow it: most go with their contexts */
    prune_contexts(search);
    wake_contexts(search);
}

Awake transducer_step(Search *search, const JoinerRows *rows) {
    Predictor *predictor = search->predictor;
    const int32_t bound = predictor->deaf_before;
    open_frame(search);
    for (int32_t i = predictor->n_awake; i < predictor->n_current; i++)
        if (predictor->current[i].emitted_at[0] >= bound)
            move_tokens(search, predictor->current + i, predictor->current[i], (Move){.column = -1});
    for (int32_t i = 0; i < predictor->n_awake && search->status == OK; i++)
        if (predictor->current[i].emitted_at[0] >= bound)
            expand_context(search, i, rows);
    predictor->n_symbols++;
    end_step(search);
    return awake(search);
}

Awake transducer_awake(Search *search) {
    wake_contexts(search);
    return awake(search);
}

void transducer_skip(Search *search) {
    Predictor *predictor = search->predictor;
    const PredictorContext start = {.wake = search->frame + 1};
    wake_contexts(search);
    open_frame(search);
    for (int32_t i = 0; i < predictor->n_current && search->status == OK; i++)
        move_tokens(search, predictor->current + i, start, (Move){.column = search->graph.blank});
    end_step(search);
}

int transducer_end_frame(Search *search, int32_t endpoint_frames) {
    search->predictor->n_symbols = 0;
    search->frame++;
    return search->status == OK && endpoint_frames && at_endpoint(search, endpoint_frames) ? ENDPOINT : search->status;
}

void transducer_start(Search *search) {
    Predictor *predictor = search->predictor;
    for (int32_t i = 0; i < predictor->n_next; i++) /* left by a fault */
        predictor->table[predictor->next[i].place] = 0;
    predictor->current[0] = (PredictorContext){.cost = search->current.at->cost};
    predictor->n_current = 1;
    predictor->n_next = 0;
    predictor->n_symbols = 0;
    predictor->deaf_before = 0;
    predictor->most_credit = 0;
    for (int32_t i = 0; i < search->request.n_subgraphs; i++)
        predictor->most_credit = max_float(predictor->most_credit, search->request.subgraphs[i].credit);
    for (int32_t i = 0; i < search->current.n; i++)
        search->current.at[i].last_label = 0;
}

void transducer_end(Search *search, const float *bonuses) {
    for (Token *token = search->current.at; token < search->current.at + search->current.n; token++) {
        if (bonuses)
            add_graph_cost(token, -bonuses[token->last_label]);
        token->last_label = (uint16_t)search->graph.blank;
    }
    search->current_cutoff = INFINITY;
}
