/* Whole tokens, whole vocabularies and whole texts, a letter at a time. */
#include "fusion/native/hypotheses.h"

static void load(Hypotheses *hypotheses, const FusionHypothesis *state, int32_t n) {
    hypotheses->n = n;
    for (int32_t i = 0; i < n; i++)
        hypotheses->at[i] = state[i];
}

/* Costs are stored less `offset`, so that texts with one future have one state. */
static int32_t store(const Hypotheses *hypotheses, FusionHypothesis *state, float offset) {
    for (int32_t i = 0; i < hypotheses->n; i++) {
        state[i] = hypotheses->at[i];
        state[i].cost -= offset;
    }
    return hypotheses->n;
}

/* Read from the first of two sets, and return the one that is left. */
static Hypotheses *walk_letters(Walk walk, Hypotheses pair[2], const uint8_t *letters, int32_t length,
                                bool any_spaces) {
    for (int32_t i = 0; i < length; i++) {
        walk.next = pair + (i + 1) % 2;
        if (walk.word_ends)
            walk.word_ends->position = i;
        walk_letter(&walk, pair + i % 2, letters[i], any_spaces);
    }
    return pair + length % 2;
}

int32_t fusion_start(const FusionGraph *language, FusionHypothesis *state) {
    Hypotheses start;
    start_walk(&(Walk){language, &start, NULL});
    return store(&start, state, 0);
}

int32_t fusion_advance(const FusionGraph *language, FusionHypothesis *state, int32_t n, const uint8_t *letters,
                       int32_t length, bool any_spaces, float *cost) {
    Hypotheses pair[2];
    load(pair, state, n);
    const Hypotheses *after = walk_letters((Walk){language, NULL, NULL}, pair, letters, length, any_spaces);
    *cost = length ? lm_look_ahead(language, after) : 0;
    return *cost < INFINITY ? store(after, state, *cost) : 0;
}

/* Return the hypothesis at which it is cheapest to end, or NULL, and set the cost of that. */
static const FusionHypothesis *best_ending(const FusionGraph *language, const Hypotheses *hypotheses, float *least) {
    const FusionHypothesis *best = NULL;
    *least = INFINITY;
    for (int32_t i = 0; i < hypotheses->n; i++) {
        const float cost = cost_of_ending(language, hypotheses->at[i]);
        if (cost < *least) {
            *least = cost;
            best = hypotheses->at + i;
        }
    }
    return best;
}

float fusion_finish(const FusionGraph *language, const FusionHypothesis *state, int32_t n) {
    const uint8_t space = SPACE;
    Hypotheses pair[2];
    float cost;
    load(pair, state, n);
    best_ending(language, walk_letters((Walk){language, NULL, NULL}, pair, &space, 1, true), &cost);
    return cost;
}

/* Tokens share the work on the letters that they start with. Most need none of their own: the graph has already
 * refused them, or they are being spelled out. */
bool fusion_costs(const FusionGraph *language, const FusionHypothesis *state, int32_t n, const Spellings *spellings,
                  float *costs) {
    Hypotheses *stack = malloc(((size_t)spellings->longest + 1) * sizeof *stack); /* by the number of letters read */
    if (!stack)
        return false;
    load(stack, state, n);
    const float letter_cost = language->weight * language->letter_cost;
    int32_t depth = 0;
    for (const Spelling *token = spellings->spellings, *end = token + spellings->n; token < end; token++) {
        float cost = INFINITY;
        for (depth = min_int(token->shared, depth); stack[depth].n; depth++) {
            const Hypotheses *now = stack + depth;
            if (now->n == 1 && now->at->state == &SPELLED_STATE && depth >= token->unbroken) {
                cost = now->at->cost + letter_cost * (float)(token->length - depth);
                break;
            }
            if (depth == token->length) {
                cost = depth ? lm_look_ahead(language, now) : 0;
                break;
            }
            const uint8_t letter = spellings->letters[token->offset + depth];
            walk_letter(&(Walk){language, stack + depth + 1, NULL}, now, letter, false);
        }
        costs[token->token] = cost;
    }
    free(stack);
    return true;
}

int32_t fusion_words(const FusionGraph *language, const uint8_t *letters, int32_t length, int32_t *words,
                     int32_t *ends) {
    Hypotheses pair[2];
    WordEnds word_ends = {0};
    float cost;
    start_walk(&(Walk){language, pair, &word_ends});
    const Hypotheses *after = walk_letters((Walk){language, NULL, &word_ends}, pair, letters, length, true);
    const FusionHypothesis *best = best_ending(language, after, &cost);
    if (!best && after->n) /* the text stops short of a sentence */
        best = after->at;
    const int32_t last = best ? best->word_end : -1;
    int32_t n = 0;
    for (int32_t i = last; i >= 0; i = word_ends.at[i].previous)
        n++;
    for (int32_t i = last, k = n - 1; k >= 0; k--) {
        words[k] = word_ends.at[i].word;
        ends[k] = word_ends.at[i].position;
        i = word_ends.at[i].previous;
    }
    free(word_ends.at);
    return word_ends.failed ? -1 : n;
}
