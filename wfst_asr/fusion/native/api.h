/* Follows a model's tokens through a packed graph of letters, which are bytes. Costs are in nats. Nothing here is
 * changed by a call, so threads may share it all. */
#pragma once
#include "search/native/api.h"

enum { SPACE = 32, MAX_HYPOTHESES = 256 }; /* a text seldom has more than a few; past the limit, the dearest goes */

/* A graph and its weights. */
typedef struct {
    SearchGraph graph; /* with one context; its topology is not read */
    const Request *request;
    int32_t wildcard; /* the number of the CALL that takes any word, or -1 */
    bool open;        /* a word that the graph lacks may be spelled out */
    float weight, word_bonus;
    float unknown_cost, letter_cost; /* of a spelled-out word */
} FusionGraph;

/* Somewhere in the graph that the text so far can lead to. It has no padding, so equal ones have equal bytes. */
typedef struct {
    const State *state;
    int32_t lm_state; /* with no n-gram, the site that a subgraph returns to */
    int32_t bias_state;
    float cost;
    float charged;    /* by this word's arcs, and given back if it leaves the graph */
    int16_t letters;  /* of this word */
    uint8_t spaces;   /* since the last letter */
    uint8_t open;     /* this word may leave the graph */
    int32_t word_end; /* its last, or -1; only fusion_words keeps them */
} FusionHypothesis;

/* The tokens in the order of their letters. */
typedef struct {
    int32_t token, offset, length;
    int32_t shared;   /* how many letters it has in common with the one before */
    int32_t unbroken; /* where the letters after its last space begin */
} Spelling;

typedef struct {
    const Spelling *spellings;
    const uint8_t *letters;
    int32_t n, longest;
} Spellings;

/* A text's state is its `n` hypotheses. A call that changes them needs room for MAX_HYPOTHESES, and returns their new
 * number. */
int32_t fusion_start(const FusionGraph *language, FusionHypothesis *state);

/* Read letters and set `*cost`. With `any_spaces`, the spaces among them never count as too many. */
int32_t fusion_advance(const FusionGraph *language, FusionHypothesis *state, int32_t n, const uint8_t *letters,
                       int32_t length, bool any_spaces, float *cost);

/* Return the cost of ending the text here. */
float fusion_finish(const FusionGraph *language, const FusionHypothesis *state, int32_t n);

/* Set costs[token] to what fusion_advance would, for every token. False means that memory ran out. */
bool fusion_costs(const FusionGraph *language, const FusionHypothesis *state, int32_t n, const Spellings *spellings,
                  float *costs);

/* Write the words of the best path that reads `letters`, which end in a space, and for each the index of the space
 * after it. Both arrays have room for `length`. Return how many, or -1 if memory ran out. */
int32_t fusion_words(const FusionGraph *language, const uint8_t *letters, int32_t length, int32_t *words,
                     int32_t *ends);
