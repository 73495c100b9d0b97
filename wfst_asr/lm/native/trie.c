#include <string.h>

#include "lm/native/advance.h"
#include "lm/native/api.h"

enum { LANES = 128, AHEAD = 32 };

typedef struct {
    int32_t low, size, lane;
} Search;

void lm_find(const int32_t *first, const int32_t *word, int64_t n, const int32_t *nodes, const int32_t *words,
             int32_t *found) {
    /* Many binary searches take turns, so that their cache misses overlap. */
    for (;; n -= LANES, nodes += LANES, words += LANES, found += LANES) {
        Search searches[LANES];
        int open = 0;
        for (int32_t lane = 0; lane < LANES && lane < n; lane++) {
            if (lane + LANES < n && nodes[lane + LANES] > 0)
                LM_PREFETCH(first + nodes[lane + LANES]);
            const int32_t node = nodes[lane], wanted = words[lane];
            found[lane] = -1;
            if (node == 0 && wanted >= 0 && wanted < first[1] - 1) /* every word has a unigram */
                found[lane] = 1 + wanted;
            else if (node > 0 && first[node + 1] > first[node]) {
                const Search search = searches[open++] = (Search){first[node], first[node + 1] - first[node], lane};
                LM_PREFETCH(word + search.low + (search.size >> 1));
            }
        }
        while (open) {
            int kept = 0;
            for (int i = 0; i < open; i++) {
                Search search = searches[i];
                const int32_t half = search.size >> 1, middle = search.low + half, wanted = words[search.lane];
                const int32_t beyond = -(word[middle] < wanted), hit = word[middle] == wanted;
                found[search.lane] = middle | (hit - 1);
                search.low += (half + 1) & beyond;
                search.size = half + ((search.size - 2 * half - 1) & beyond);
                LM_PREFETCH(word + search.low + (search.size >> 1));
                searches[kept] = search;
                kept += (search.size > 0) & !hit;
            }
            open = kept;
        }
        if (n <= LANES)
            break;
    }
}

void lm_group(int64_t n, const int32_t *keys, int32_t n_keys, int32_t *starts, int32_t *order) {
    memset(starts, 0, ((size_t)n_keys + 1) * sizeof *starts);
    for (int64_t i = 0; i < n; i++) {
        if (i + AHEAD < n)
            LM_PREFETCH(starts + keys[i + AHEAD]);
        starts[keys[i]]++;
    }
    for (int32_t key = 0; key < n_keys; key++)
        starts[key + 1] += starts[key];
    for (int64_t i = n - 1; i >= 0; i--) {
        if (i >= 2 * AHEAD) {
            LM_PREFETCH(starts + keys[i - 2 * AHEAD]);
            LM_PREFETCH(order + starts[keys[i - AHEAD]] - 1);
        }
        order[--starts[keys[i]]] = (int32_t)i;
    }
}
