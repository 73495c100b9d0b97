#pragma once
#include <stdint.h>

#include "lm/native/automaton.h"

/* vocabulary.c: numbers words as they are first met. Text is whole lines of UTF-8 and then 8 bytes of padding. */

typedef struct {
    uint64_t head; /* the word's first 8 bytes */
    uint32_t length;
    int32_t id;
} LmWordSlot;

typedef struct {
    char *text;      /* every word, each followed by a line feed */
    int64_t *starts; /* by id, into text */
    LmWordSlot *slots;
    int64_t text_size, text_capacity;
    int32_t size, slot_bits;
} LmVocabulary;

void lm_vocabulary_free(LmVocabulary *vocabulary);
/* Write the id of each word, and -1 at each line's end. Return how many, or -1 if out of memory. */
int64_t lm_tokenize(LmVocabulary *vocabulary, const char *text, int64_t size, int32_t *ids);

/* arpa.c */

/* Read n-gram lines from *offset up to the first other line, and leave *offset there. Return how many, or -1 if out of
 * memory. */
int64_t lm_parse_ngrams(LmVocabulary *vocabulary, const char *text, int64_t size, int64_t *offset, int32_t order,
                        int32_t *ids, float *cost, float *backoff);
/* Write n-gram lines and return their size. `words` ends in 16 bytes of padding; `out` has room for the lines' words,
 * a byte after each, and 64 more bytes a line. */
int64_t lm_format_ngrams(const char *words, const int64_t *starts, int64_t n, int32_t order, const int32_t *ids,
                         const float *cost, const float *backoff, char *out);

/* trie.c */

/* Find the child of each node by its word, or -1. The children of node i are first[i] to first[i + 1]. */
void lm_find(const int32_t *first, const int32_t *word, int64_t n, const int32_t *nodes, const int32_t *words,
             int32_t *found);
/* Write the order that sorts the keys, equal ones staying as they were, and where each key's run starts in it. */
void lm_group(int64_t n, const int32_t *keys, int32_t n_keys, int32_t *starts, int32_t *order);

/* automaton.c */

/* Add arcs to the buckets. Return 0 if the last bucket would have to spill. */
int lm_fill(const LmAutomaton *lm, LmBucket *buckets, int64_t n_buckets, int64_t n, const int32_t *source,
            const int32_t *word, const float *cost, const int32_t *target);
/* Tell whether lm_advance stays in bounds, ends, and returns no NaN, for every state and word. */
int lm_is_sound(const LmAutomaton *lm, int64_t n_buckets);
void lm_advance_all(const LmAutomaton *lm, int64_t n, const int32_t *states, const int32_t *words, float *costs,
                    int32_t *next);

/* pairs.c */

/* Number each pair as it is first met, and return how many are then known. `slots` holds -1 or an index into `pairs`;
 * both have room for all the new pairs. */
int32_t lm_number_pairs(int32_t *slots, int32_t slot_bits, int32_t *pairs, int32_t size, int64_t n, const int32_t *left,
                        const int32_t *right, int32_t *ids);
