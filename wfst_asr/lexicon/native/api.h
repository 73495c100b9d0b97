/* Letter-to-sound. A graphone is one letter together with the phones, none or several, that it stands for. */
#pragma once
#include <stdint.h>

#include "lm/native/automaton.h"

enum { MAX_ALIGNED = 48, MAX_SPAN = 16, MAX_GUESSED = 256, MAX_WIDTH = 128, LETTER_SHIFT = 40 };

/* Rows of unequal length: row i is values[offsets[i]] up to values[offsets[i + 1]]. */
typedef struct {
    const int32_t *values, *offsets;
} Rows;

/* Training entries. Each has from 1 to MAX_ALIGNED letters, and as many phones at most. */
typedef struct {
    Rows letters, phones;
    const float *weights; /* of graphones, by hash: the rare collision only blurs an alignment */
    int32_t hash_bits;
    double evenness; /* how strongly to favour giving the letters of an entry equal numbers of phones */
} Entries;

/* Add to `counts`, which is laid out as the weights are, how often entries first to end - 1 use each graphone. */
void count_graphones(const Entries *entries, int32_t first, int32_t end, float *counts);

/* For each letter of those entries, give its number of phones in the best alignment, and its graphone's key:
 * the letter shifted by LETTER_SHIFT, over a hash. The letters of an entry with no alignment are left alone. */
void align_entries(const Entries *entries, int32_t first, int32_t end, int32_t *spans, int64_t *keys);

typedef struct {
    const LmAutomaton *lm;  /* over graphones, from the last letter of a word to its first */
    const int32_t *firsts;  /* letter l has the graphones firsts[l] to firsts[l + 1] - 1, commonest first */
    Rows phones;            /* by graphone */
    float beam;
    int32_t width;          /* hypotheses kept, at most MAX_WIDTH */
} Guesser;

/* Find up to `variants` pronunciations, all different and none empty, for each of `n` words; one of over MAX_GUESSED
 * letters gets none. Set how many each word has, and append their costs and their graphones, one a letter, best first.
 * Return 0 if memory ran out. */
int guess_words(const Guesser *guesser, Rows words, int32_t n, int32_t variants, int32_t *found, float *costs,
                int32_t *graphones);
