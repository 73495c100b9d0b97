/* Exact back-off, at one cache line of arcs for each history tried. */
#pragma once
#include <math.h>

#include "lm/native/automaton.h"

#if defined(__GNUC__)
#define LM_PREFETCH(address) __builtin_prefetch(address)
#define LM_HINT static inline __attribute__((always_inline)) /* or GCC drops the call, as having no effect */
#else
#define LM_PREFETCH(address) ((void)(address))
#define LM_HINT static inline
#endif

enum { LM_BUCKET_SIZE = 5 };

static inline uint64_t lm_key(const LmAutomaton *lm, int32_t state, int32_t word) {
    return (uint64_t)state * (uint32_t)lm->n_words + (uint32_t)word;
}

static inline uint32_t lm_home(const LmAutomaton *lm, uint64_t key) {
    return (uint32_t)(((key * lm->multiplier >> 32) * lm->n_homes) >> 32);
}

static inline uint32_t lm_spill_bit(uint64_t key) { return 1u << ((uint32_t)key * 0x85EBCA6Bu >> 27); }

/* Call on entering a state, long before its next word is known. */
LM_HINT void lm_prefetch_state(const LmAutomaton *lm, int32_t state) { LM_PREFETCH(lm->backoffs + state); }

/* Call a little before lm_advance with the same arguments. */
LM_HINT void lm_prefetch(const LmAutomaton *lm, int32_t state, int32_t word) {
    LM_PREFETCH(lm->buckets + lm_home(lm, lm_key(lm, state, word)));
    LM_PREFETCH(lm->buckets + lm_home(lm, lm_key(lm, lm->backoffs[state].next, word)));
}

/* Return the cost of `word` in `state`, INFINITY if it cannot follow or is no word at all, and set the state after it. */
static inline float lm_advance(const LmAutomaton *lm, int32_t state, int32_t word, int32_t *next) {
    if ((uint32_t)word >= (uint32_t)lm->n_words) {
        *next = 0;
        return INFINITY;
    }
    static const uint8_t lowest_bit[1 << LM_BUCKET_SIZE] = {0, 0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0,
                                                            4, 0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0};
    float cost = 0;
    while (state) {
        const LmArc backoff = lm->backoffs[state];
        const uint64_t key = lm_key(lm, state, word);
        const LmBucket *bucket = lm->buckets + lm_home(lm, key);
        /* The shorter history's line loads while this one's does, so backing off waits only once. */
        LM_PREFETCH(lm->buckets + (backoff.next ? lm_home(lm, lm_key(lm, backoff.next, word)) : 0));
        do {
            unsigned hits = 0; /* a mask, since a branch on each place would be mispredicted */
            for (int i = 0; i < LM_BUCKET_SIZE; i++)
                hits |= (unsigned)(bucket->tags[i] == (uint32_t)key) << i;
            const LmArc arc = bucket->arcs[lowest_bit[hits]];
            if (hits && arc.next >= 0) {
                *next = arc.next;
                return cost + arc.cost;
            }
        } while (bucket++->spilled & lm_spill_bit(key));
        cost += backoff.cost;
        state = backoff.next;
    }
    *next = lm->unigrams[word].next;
    return cost + lm->unigrams[word].cost;
}
