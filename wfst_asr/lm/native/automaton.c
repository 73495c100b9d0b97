/* Builds and checks the automaton's table, and steps through it for Python. */
#include "lm/native/advance.h"
#include "lm/native/api.h"

int lm_fill(const LmAutomaton *lm, LmBucket *buckets, int64_t n_buckets, int64_t n, const int32_t *source,
            const int32_t *word, const float *cost, const int32_t *target) {
    for (int64_t i = 0; i < n; i++) {
        if (i + PREFETCH_DISTANCE < n)
            PREFETCH(buckets + lm_home(lm, lm_key(lm, source[i + PREFETCH_DISTANCE], word[i + PREFETCH_DISTANCE])));
        const uint64_t key = lm_key(lm, source[i], word[i]);
        LmBucket *bucket = buckets + lm_home(lm, key);
        for (; bucket->arcs[LM_BUCKET_SIZE - 1].next >= 0; bucket++) {
            if (bucket == buckets + n_buckets - 1)
                return 0;
            bucket->spilled |= lm_spill_bit(key);
        }
        int used = 0;
        for (int place = 0; place < LM_BUCKET_SIZE; place++)
            used += bucket->arcs[place].next >= 0;
        bucket->tags[used] = (uint32_t)key;
        bucket->arcs[used] = (LmArc){cost[i], target[i]};
    }
    return 1;
}

static int leads_within(LmArc arc, int32_t low, int32_t high) {
    return (arc.next >= low) & (arc.next < high) & (arc.cost > -1e30f); /* so that no sum is -inf, or NaN */
}

int lm_is_sound(const LmAutomaton *lm, int64_t n_buckets) {
    int sound = !lm->buckets[n_buckets - 1].spilled;
    for (int32_t word = 0; word < lm->n_words; word++)
        sound &= leads_within(lm->unigrams[word], 0, lm->n_states);
    for (int32_t state = 0; state < lm->n_states; state++)
        sound &= leads_within(lm->backoffs[state], 0, state ? state : 1);
    for (int64_t i = 0; i < n_buckets; i++)
        for (int place = 0; place < LM_BUCKET_SIZE; place++)
            sound &= leads_within(lm->buckets[i].arcs[place], -1, lm->n_states);
    return sound;
}

void lm_advance_all(const LmAutomaton *lm, int64_t n, const int32_t *states, const int32_t *words, float *costs,
                    int32_t *next) {
    for (int64_t i = 0; i < n; i++) {
        if (i + 2 * PREFETCH_DISTANCE < n) {
            lm_prefetch_state(lm, states[i + 2 * PREFETCH_DISTANCE]);
            lm_prefetch(lm, states[i + PREFETCH_DISTANCE], words[i + PREFETCH_DISTANCE]);
        }
        costs[i] = lm_advance(lm, states[i], words[i], next + i);
    }
}
