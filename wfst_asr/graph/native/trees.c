/* Prefix trees of pronunciations, which need no pynini. */
#include <math.h>
#include <stdlib.h>

#include "common/hash.h"
#include "graph/native/api.h"
#include "graph/native/arcs.h"

/* Until the last step, the arc into a tree's state holds the cost of the entries below it. */
typedef struct {
    const Pronunciations *entries;
    int32_t *sources, n_arcs, n_states;
    Arc *arcs;
    int32_t *parents; /* by arc: the arc into its source, or -1 at a root and for a silence */
    int32_t *table;   /* arcs plus one, hashed by source and label */
    int bits;
} Forest;

static int32_t add_arc(Forest *forest, int32_t source, int32_t parent, Arc arc) {
    const int32_t i = forest->n_arcs++;
    forest->sources[i] = source;
    forest->parents[i] = parent;
    forest->arcs[i] = arc;
    return i;
}

static float cost_of_either(const Pronunciations *entries, float a, float b) {
    return min_float(a, b) - (entries->summed ? log1pf(expf(-fabsf(a - b))) : 0);
}

/* Return the arc labelled `label` that follows the arc `parent` or, if that is -1, leaves `root`. */
static int32_t descend(Forest *forest, int32_t root, int32_t parent, int32_t label, float cost) {
    int32_t source = parent < 0 ? root : forest->arcs[parent].target;
    uint64_t slot = first_slot(hash_pair(source, label), forest->bits);
    for (; forest->table[slot]; slot = next_slot(slot, forest->bits)) {
        int32_t i = forest->table[slot] - 1;
        if (forest->sources[i] == source && forest->arcs[i].label == label) {
            forest->arcs[i].cost = cost_of_either(forest->entries, cost, forest->arcs[i].cost);
            return i;
        }
    }
    int32_t state = forest->n_states++;
    int32_t i = add_arc(forest, source, parent, (Arc){label, cost, state, label == EPSILON ? GAP : NO_OLABEL});
    forest->table[slot] = i + 1;
    if (label == EPSILON && forest->entries->silence >= 0)
        add_arc(forest, state, -1, (Arc){forest->entries->silence, forest->entries->silence_cost, state, NO_OLABEL});
    return i;
}

static void add_entry(Forest *forest, int32_t entry) {
    const Pronunciations *entries = forest->entries;
    int32_t root = entries->roots[entry], end = entries->offsets[entry + 1], arc = -1;
    for (int32_t first = entries->offsets[entry], i = first; i <= end; i++) {
        const float cost = min_float(entries->costs[entry], entries->steepest * (float)(i - first + 1));
        bool ends_word = i == end || entries->units[i] == entries->gap;
        if (ends_word && entries->separator >= 0)
            arc = descend(forest, root, arc, entries->separator, cost);
        if (i < end)
            arc = descend(forest, root, arc, ends_word ? EPSILON : entries->units[i], cost);
    }
    Arc last = entries->ends[entry];
    last.cost += entries->costs[entry];
    add_arc(forest, arc < 0 ? root : forest->arcs[arc].target, arc, last);
}

int32_t build_prefix_trees(const Pronunciations *entries, int32_t *n_states, int32_t *sources, Arc *arcs) {
    size_t most = 3 * (size_t)entries->offsets[entries->n] + 2 * (size_t)entries->n + 1;
    const int bits = table_bits(most);
    Forest forest = {.entries = entries, .sources = sources, .n_states = *n_states, .arcs = arcs, .bits = bits};
    forest.parents = malloc(most * sizeof *forest.parents);
    forest.table = calloc((size_t)1 << bits, sizeof *forest.table);
    bool allocated = forest.parents && forest.table;
    for (int32_t entry = 0; allocated && entry < entries->n; entry++)
        add_entry(&forest, entry);
    for (int32_t i = forest.n_arcs - 1; i >= 0; i--) /* children first, while their parents' costs are whole */
        if (forest.parents[i] >= 0)
            arcs[i].cost -= arcs[forest.parents[i]].cost;
    free(forest.parents);
    free(forest.table);
    *n_states = forest.n_states;
    return allocated ? forest.n_arcs : -1;
}
