/* Follows a model's tokens through a packed graph of letters, which are bytes. Costs are in nats. Nothing here is
 * changed by a call, so threads may share it all. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { SPACE = 32, MAX_PLACES = 256, PLACE_SIZE = 32 };

/* A graph and its weights. The pointers are to the search's own structures, which other extensions declare. */
typedef struct {
    const void *cells, *lm, *request;
    const int32_t *returns;
    int32_t start, unknown_word;
    int32_t wildcard; /* the number of the CALL that takes any word, or -1 */
    bool open;        /* a word that the graph lacks may be spelled out */
    float weight, word_bonus;
    float unknown_cost, letter_cost; /* of a spelled-out word */
} FusionGraph;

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

/* A state is the places that the text so far can lead to, `n` of PLACE_SIZE bytes each. A call that changes `places`
 * needs room for MAX_PLACES, and returns their new number. */
int32_t fusion_start(const FusionGraph *language, void *places);

/* Read letters and set `*cost`. With `pause`, the spaces among them never count as too many. */
int32_t fusion_advance(const FusionGraph *language, void *places, int32_t n, const uint8_t *letters, int32_t length,
                     bool pause, float *cost);

/* Return the cost of ending the text here. */
float fusion_finish(const FusionGraph *language, const void *places, int32_t n);

/* Set costs[token] to what fusion_advance would, for every token. False means that memory ran out. */
bool fusion_costs(const FusionGraph *language, const void *places, int32_t n, const Spellings *spellings, float *costs);

/* Write the words of the best path that reads `letters`, which end in a space, and for each the index of the space
 * after it. Both arrays have room for `length`. Return how many, or -1 if memory ran out. */
int32_t fusion_words(const FusionGraph *language, const uint8_t *letters, int32_t length, int32_t *words, int32_t *ends);
