/* Whole tokens, whole vocabularies and whole texts, a letter at a time. */
#include <string.h>

#include "fusion/native/places.h"

static void load(Places *places, const void *bytes, int32_t n) {
    for (places->n = 0; places->n < n; places->n++)
        memcpy(places->at + places->n, (const char *)bytes + (size_t)places->n * PLACE_SIZE, sizeof(Place));
}

/* Costs are stored less `base`, so that texts with one future have one state. */
static int32_t store(Places *places, void *bytes, float base) {
    for (int32_t i = 0; i < places->n; i++) {
        places->at[i].cost -= base;
        memcpy((char *)bytes + (size_t)i * PLACE_SIZE, places->at + i, sizeof(Place));
    }
    return places->n;
}

/* Read from the first of two sets, and return the one that is left. */
static Places *read_all(Walk walk, Places *pair, const uint8_t *letters, int32_t length, bool pause) {
    for (int32_t i = 0; i < length; i++) {
        walk.next = pair + (i + 1) % 2;
        if (walk.trace)
            walk.trace->position = i;
        read_letter(&walk, pair + i % 2, letters[i], pause);
    }
    return pair + length % 2;
}

int32_t fusion_start(const FusionGraph *language, void *places) {
    Places start;
    begin(&(Walk){language, &start, NULL});
    return store(&start, places, 0);
}

int32_t fusion_advance(const FusionGraph *language, void *places, int32_t n, const uint8_t *letters, int32_t length,
                     bool pause, float *cost) {
    Places pair[2];
    load(pair, places, n);
    Places *after = read_all((Walk){language, NULL, NULL}, pair, letters, length, pause);
    *cost = length ? outlook(language, after) : 0;
    return *cost < INFINITY ? store(after, places, *cost) : 0;
}

/* Return the place at which it is cheapest to end, or NULL, and set the cost of that. */
static const Place *best_end(const FusionGraph *language, const Places *places, float *least) {
    const Place *best = NULL;
    *least = INFINITY;
    for (const Place *place = places->at; place < places->at + places->n; place++) {
        float cost = final_cost(language, *place);
        if (cost < *least)
            *least = cost, best = place;
    }
    return best;
}

float fusion_finish(const FusionGraph *language, const void *places, int32_t n) {
    Places pair[2];
    float cost;
    load(pair, places, n);
    best_end(language, read_all((Walk){language, NULL, NULL}, pair, &(uint8_t){SPACE}, 1, true), &cost);
    return cost;
}

/* Tokens share the work on the letters that they start with. Most need none of their own: the graph has already
 * refused them, or they are being spelled out. */
bool fusion_costs(const FusionGraph *language, const void *places, int32_t n, const Spellings *spellings, float *costs) {
    Places *stack = malloc(((size_t)spellings->longest + 1) * sizeof *stack); /* by the number of letters read */
    if (!stack)
        return false;
    load(stack, places, n);
    const float letter_cost = language->weight * language->letter_cost;
    int32_t depth = 0;
    for (const Spelling *token = spellings->spellings, *end = token + spellings->n; token < end; token++) {
        float cost = INFINITY;
        for (depth = token->shared < depth ? token->shared : depth; stack[depth].n; depth++) {
            const Places *now = stack + depth;
            if (now->n == 1 && now->at->state == SPELLED && depth >= token->unbroken) {
                cost = now->at->cost + letter_cost * (float)(token->length - depth);
                break;
            }
            if (depth == token->length) {
                cost = depth ? outlook(language, now) : 0;
                break;
            }
            uint8_t letter = spellings->letters[token->offset + depth];
            read_letter(&(Walk){language, stack + depth + 1, NULL}, now, letter, false);
        }
        costs[token->token] = cost;
    }
    free(stack);
    return true;
}

int32_t fusion_words(const FusionGraph *language, const uint8_t *letters, int32_t length, int32_t *words, int32_t *ends) {
    Places pair[2];
    Trace trace = {0};
    float cost;
    begin(&(Walk){language, pair, &trace});
    const Places *after = read_all((Walk){language, NULL, &trace}, pair, letters, length, true);
    const Place *best = best_end(language, after, &cost);
    int32_t last = best ? best->trace : after->n ? after->at->trace : -1, n = 0;
    for (int32_t i = last; i >= 0; i = trace.endings[i].previous)
        n++;
    for (int32_t i = last, k = n; i >= 0; i = trace.endings[i].previous)
        words[--k] = trace.endings[i].word, ends[k] = trace.endings[i].position;
    free(trace.endings);
    return trace.failed ? -1 : n;
}
