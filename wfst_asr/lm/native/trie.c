#include <string.h>

#include "lm/native/api.h"

enum { LANES = 16 };

void lm_find(const int32_t *first, const int32_t *word, int64_t n, const int32_t *nodes, const int32_t *words,
             int32_t *found) {
    /* Several binary searches run in step, so that their cache misses overlap. */
    for (int64_t at = 0; at < n; at += LANES) {
        const int lanes = n - at < LANES ? (int)(n - at) : LANES;
        int32_t low[LANES], size[LANES], widest = 0;
        for (int i = 0; i < lanes; i++) {
            const int32_t node = nodes[at + i], wanted = words[at + i];
            low[i] = node < 0 ? 0 : first[node];
            size[i] = node < 0 || wanted < 0 ? 0 : first[node + 1] - low[i];
            if (node == 0 && wanted >= 0 && wanted < size[i]) /* every word has a unigram */
                low[i] += wanted, size[i] = 1;
            low[i] = size[i] ? low[i] : 0;
            widest = size[i] > widest ? size[i] : widest;
        }
        for (; widest > 1; widest -= widest / 2)
            for (int i = 0; i < lanes; i++) {
                const int32_t half = size[i] >> 1;
                low[i] += half & -(word[low[i] + half] <= words[at + i]);
                size[i] -= half;
            }
        for (int i = 0; i < lanes; i++)
            found[at + i] = size[i] && word[low[i]] == words[at + i] ? low[i] : -1;
    }
}

void lm_group(int64_t n, const int32_t *keys, int32_t n_keys, int32_t *starts, int32_t *order) {
    memset(starts, 0, ((size_t)n_keys + 1) * sizeof *starts);
    for (int64_t i = 0; i < n; i++)
        starts[keys[i]]++;
    for (int32_t key = 0; key < n_keys; key++)
        starts[key + 1] += starts[key];
    for (int64_t i = n - 1; i >= 0; i--)
        order[--starts[keys[i]]] = (int32_t)i;
}
