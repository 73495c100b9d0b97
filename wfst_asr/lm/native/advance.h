/* Exact back-off, at one cache line of arcs for each history tried. */
#pragma once
#include "common/numbers.h"
#include "lm/native/automaton.h"

enum { LM_BUCKET_SIZE = 5 };

static inline uint64_t lm_key(const LmAutomaton *lm, int32_t state, int32_t word) {
    return (uint64_t)state * (uint32_t)lm->n_words + (uint32_t)word;
}

static inline uint32_t lm_home(const LmAutomaton *lm, uint64_t key) {
    return (uint32_t)(((key * lm->multiplier >> 32) * lm->n_homes) >> 32);
}

static inline uint32_t lm_spill_bit(uint64_t key) { return 1u << ((uint32_t)key * 0x85EBCA6Bu >> 27); }

/* Call on entering a state, long before its next word is known. Unless it is INLINE, GCC drops it as idle. */
INLINE void lm_prefetch_state(const LmAutomaton *lm, int32_t state) { PREFETCH(lm->backoffs + state); }

/* Call a little before lm_advance with the same arguments. */
INLINE void lm_prefetch(const LmAutomaton *lm, int32_t state, int32_t word) {
    PREFETCH(lm->buckets + lm_home(lm, lm_key(lm, state, word)));
    PREFETCH(lm->buckets + lm_home(lm, lm_key(lm, lm->backoffs[state].next, word)));
}

/* Return the cost of `word` in `state`, INFINITY if it cannot follow or is no word, and set the state after it. */
static inline float lm_advance(const LmAutomaton *lm, int32_t state, int32_t word, int32_t *next) {
    if ((uint32_t)word >= (uint32_t)lm->n_words) {
        *next = 0;
        return INFINITY;
    }
    float cost = 0;
    while (state) {
        const LmArc backoff = lm->backoffs[state];
        const uint64_t key = lm_key(lm, state, word);
        const LmBucket *bucket = lm->buckets + lm_home(lm, key);
        /* The shorter history's line loads while this one's does, so backing off waits only once. */
        PREFETCH(lm->buckets + (backoff.next ? lm_home(lm, lm_key(lm, backoff.next, word)) : 0));
        for (;; bucket++) {
            uint32_t hits = 0; /* a mask, since a branch on each place would be mispredicted */
            for (int i = 0; i < LM_BUCKET_SIZE; i++)
                hits |= (uint32_t)(bucket->tags[i] == (uint32_t)key) << i;
            if (hits) {
                const LmArc arc = bucket->arcs[lowest_bit(hits)];
                if (arc.next >= 0) {
                    *next = arc.next;
                    return cost + arc.cost;
                }
            }
            if (!(bucket->spilled & lm_spill_bit(key)))
                break;
        }
        cost += backoff.cost;
        state = backoff.next;
    }
    *next = lm->unigrams[word].next;
    return cost + lm->unigrams[word].cost;
}
