/* Look-ups and sorting for the trie of n-grams, whose arrays are far larger than the processor's cache. */
#include "common/numbers.h"
#include "lm/native/api.h"

enum { BATCH = 128 }; /* binary searches that take turns, so that their cache misses overlap */

typedef struct {
    int32_t low, size, query;
} Bisection;

/* Halve each bisection, with no branch to mispredict. Keep those that are not over, and return their number. */
static int bisect(Bisection *open, int n_open, const int32_t *word, const int32_t *words, int32_t *found) {
    int n_kept = 0;
    for (int i = 0; i < n_open; i++) {
        Bisection b = open[i];
        const int32_t half = b.size >> 1, middle = b.low + half, wanted = words[b.query];
        const int32_t above_mask = -(word[middle] < wanted), hit = word[middle] == wanted;
        found[b.query] = middle | (hit - 1); /* which is -1 for a miss */
        b.low += (half + 1) & above_mask;
        b.size = half + ((b.size - 2 * half - 1) & above_mask);
        PREFETCH(word + b.low + (b.size >> 1));
        open[n_kept] = b;
        n_kept += (b.size > 0) & !hit;
    }
    return n_kept;
}

/* Answer the first BATCH of `n` queries. */
static void find_batch(const int32_t *first, const int32_t *word, int64_t n, const int32_t *nodes, const int32_t *words,
                       int32_t *found) {
    Bisection open[BATCH];
    int n_open = 0;
    for (int32_t i = 0; i < BATCH && i < n; i++) {
        if (i + BATCH < n && nodes[i + BATCH] > 0)
            PREFETCH(first + nodes[i + BATCH]);
        const int32_t node = nodes[i], wanted = words[i];
        found[i] = -1;
        if (node == 0 && wanted >= 0 && wanted < first[1] - 1) { /* every word has a unigram */
            found[i] = 1 + wanted;
        } else if (node > 0 && first[node + 1] > first[node]) {
            const Bisection b = {first[node], first[node + 1] - first[node], i};
            PREFETCH(word + b.low + (b.size >> 1));
            open[n_open++] = b;
        }
    }
    while (n_open)
        n_open = bisect(open, n_open, word, words, found);
}

void lm_find(const int32_t *first, const int32_t *word, int64_t n, const int32_t *nodes, const int32_t *words,
             int32_t *found) {
    for (int64_t i = 0; i < n; i += BATCH)
        find_batch(first, word, n - i, nodes + i, words + i, found + i);
}

enum { AHEAD = 2 * PREFETCH_DISTANCE }; /* as a step of counting is so short */

void lm_group(int64_t n, const int32_t *keys, int32_t n_keys, int32_t *starts, int32_t *order) {
    memset(starts, 0, ((size_t)n_keys + 1) * sizeof *starts);
    for (int64_t i = 0; i < n; i++) {
        if (i + AHEAD < n)
            PREFETCH(starts + keys[i + AHEAD]);
        starts[keys[i]]++;
    }
    for (int32_t key = 0; key < n_keys; key++)
        starts[key + 1] += starts[key];
    for (int64_t i = n - 1; i >= 0; i--) {
        if (i >= 2 * AHEAD) {
            PREFETCH(starts + keys[i - 2 * AHEAD]);
            PREFETCH(order + starts[keys[i - AHEAD]] - 1);
        }
        starts[keys[i]]--;
        order[starts[keys[i]]] = (int32_t)i;
    }
}
