/* The best ways through a lattice of words. */
#include <math.h>
#include <string.h>

#include "lattice/native/word_arcs.h"

int32_t first_path(const WordArc *arcs, int32_t n_arcs, WordArc *path) {
    int32_t start = n_arcs, node = arcs[n_arcs - 1].target;
    for (int32_t i = n_arcs - 1; i >= 0; i--)
        if (arcs[i].target == node && (!i || arcs[i - 1].target != node)) {
            start--;
            path[start] = arcs[i];
            node = arcs[i].source;
        }
    memmove(path, path + start, (size_t)(n_arcs - start) * sizeof *path);
    return n_arcs - start;
}

void costs_to_end(const WordArc *arcs, int32_t n_arcs, double *costs) {
    const int32_t final = arcs[n_arcs - 1].target;
    for (int32_t node = 0; node <= final; node++)
        costs[node] = node < final ? INFINITY : 0;
    for (int32_t i = n_arcs - 1; i >= 0; i--)
        costs[arcs[i].source] = fmin(costs[arcs[i].source], cost_of(arcs + i) + costs[arcs[i].target]);
}
