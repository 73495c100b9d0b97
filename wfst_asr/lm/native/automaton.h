/* A back-off n-gram model as the search reads it. lm/automaton.py builds and checks it; advance.h steps through it. */
#pragma once
#include <stdint.h>

typedef struct {
    float cost;
    int32_t next;
} LmArc;

/* One cache line of the hash table of arcs. An arc's key is source * n_words + word. */
typedef struct {
    uint32_t tags[5]; /* the low 32 bits of each key; the bucket's position implies the rest */
    uint32_t spilled; /* one bit, of 32, for each key that found this bucket full and went on to the following one */
    LmArc arcs[5];    /* filled from the front; next is -1 in a free place */
} LmBucket;

typedef struct {
    const LmArc *unigrams;   /* by word: the arcs of state 0, the empty history */
    const LmArc *backoffs;   /* by state; each leads to a lower state */
    const LmBucket *buckets; /* the arcs of all other states */
    uint64_t multiplier;
    uint32_t n_homes; /* keys hash to this many buckets; those after them take only what spills */
    int32_t n_words, n_states;
    int32_t start;    /* the state after <s> */
    int32_t end_word; /* the id of </s> */
} LmAutomaton;
