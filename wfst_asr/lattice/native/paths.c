/* Steps over a lattice of words. */
#include <string.h>

#include "graph/native/arcs.h"
#include "lattice/native/arcs.h"
#include "lm/native/advance.h"

int32_t first_path(const WordArc *arcs, int32_t n_arcs, WordArc *path) {
    int32_t place = n_arcs;
    for (int32_t i = n_arcs - 1, node = arcs[i].target; i >= 0; i--)
        if (arcs[i].target == node && (!i || arcs[i - 1].target != node))
            path[--place] = arcs[i], node = arcs[i].source;
    memmove(path, path + place, (size_t)(n_arcs - place) * sizeof *path);
    return n_arcs - place;
}

void costs_to_end(const WordArc *arcs, int32_t n_arcs, double *costs) {
    int32_t final = arcs[n_arcs - 1].target;
    for (int32_t node = 0; node <= final; node++)
        costs[node] = node < final ? INFINITY : 0;
    for (const WordArc *arc = arcs + n_arcs; arc-- > arcs;)
        costs[arc->source] = fmin(costs[arc->source], cost_of(arc) + costs[arc->target]);
}

/* A word that the model lacks leaves the history as <unk> does or, failing that, empty. */
static float say(const LmAutomaton *lm, int32_t *state, int32_t word, int32_t unknown) {
    int32_t before = *state;
    float cost = lm_advance(lm, before, word, state);
    if (cost < INFINITY)
        return cost;
    if (lm_advance(lm, before, unknown, state) == INFINITY)
        *state = 0;
    return NAN;
}

/* Until its node is made, an arc's target is a state of the model. */
static int by_state(const void *left, const void *right) {
    const WordArc *a = left, *b = right;
    if (a->target != b->target)
        return a->target - b->target;
    return a->word != b->word ? a->word - b->word : a->source - b->source;
}

WordLattice *lattice_expand(const WordArc *arcs, int32_t n_arcs, const LmAutomaton *lm, const int32_t *words,
                            const int32_t *offsets, int32_t unknown, int32_t max_arcs) {
    WordLattice *wide = calloc(1, sizeof *wide);
    int32_t *copies = calloc((size_t)arcs[n_arcs - 1].target + 2, sizeof *copies); /* each node's first new one */
    int32_t *states = NULL;                                                        /* by new node */
    int64_t arcs_room = 0, states_room = 0;
    bool sound = wide && copies && reserve(&states, &states_room, 1, sizeof *states);
    int32_t n_nodes = 1;
    if (sound)
        states[0] = lm->start, copies[1] = 1;
    for (int32_t i = 0, node = 1; i < n_arcs && sound; copies[++node] = n_nodes) {
        int32_t first = wide->n_arcs;
        for (; i < n_arcs && arcs[i].target == node && sound; i++) {
            const WordArc *arc = arcs + i;
            int64_t needed = (int64_t)wide->n_arcs + copies[arc->source + 1] - copies[arc->source];
            sound = needed <= max_arcs && reserve(&wide->arcs, &arcs_room, needed, sizeof *wide->arcs) &&
                    reserve(&states, &states_room, needed + 1, sizeof *states);
            for (int32_t source = copies[arc->source]; source < copies[arc->source + 1] && sound; source++) {
                WordArc copy = {.source = source, .target = states[source], .word = i};
                if (arc->word < 0)
                    copy.graph = say(lm, &copy.target, lm->end_word, unknown), copy.target = 0;
                else
                    for (int32_t k = offsets[arc->word]; k < offsets[arc->word + 1]; k++)
                        copy.graph += say(lm, &copy.target, words[k], unknown);
                wide->arcs[wide->n_arcs++] = copy;
            }
        }
        if (wide->n_arcs > first)
            qsort(wide->arcs + first, (size_t)(wide->n_arcs - first), sizeof *wide->arcs, by_state);
        for (int32_t k = first; k < wide->n_arcs; k++) {
            if (k == first || wide->arcs[k].target != states[n_nodes - 1])
                states[n_nodes++] = wide->arcs[k].target;
            wide->arcs[k].target = n_nodes - 1;
        }
    }
    free(copies), free(states);
    return sound ? wide : (lattice_free(wide), NULL);
}
