/* The search keeps many paths that say what a cheaper one does, at other times or by spelling a word out. They would
 * swell the lattice and its words' posteriors. Determinizing would remove them all, but lose the words' times. */
#include <stdlib.h>

#include "lattice/native/word_arcs.h"

enum { MAX_COMPARISONS = 256 }; /* for one pair of arcs, whose paths may be countless; past that, both stay */

/* A path that backs off in the graph's LM look-ahead costs the same as one that does not, but for this. */
static const double ROUNDING = 1e-3;

typedef struct {
    int32_t first, last; /* the arcs into a node */
    int32_t number;      /* at the end: whether the node leads anywhere, and then what it is renumbered to */
} KeptArcs;

typedef struct {
    const WordArc *arcs;
    const KeptArcs *nodes;
    int32_t budget;
} Comparison;

/* Whether for each path that ends in `arc`, one that ends in `other` says the same and costs at most `lead` more. */
static bool is_repeat(Comparison *c, const WordArc *arc, const WordArc *other, double lead) {
    if (!say_the_same(arc, other) || !c->budget)
        return false;
    c->budget--;
    lead += cost_of(arc) - cost_of(other);
    if (arc->source == other->source || !arc->source)
        return arc->source == other->source && lead >= 0;
    const KeptArcs *from = c->nodes + arc->source, *rival = c->nodes + other->source;
    for (int32_t i = from->first; i < from->last; i++) {
        int32_t k = rival->first;
        while (k < rival->last && !is_repeat(c, c->arcs + i, c->arcs + k, lead))
            k++;
        if (k == rival->last)
            return false;
    }
    return true;
}

static bool repeats(const WordArc *arcs, const KeptArcs *nodes, const WordArc *arc, const WordArc *other) {
    return is_repeat(&(Comparison){arcs, nodes, MAX_COMPARISONS}, arc, other, ROUNDING);
}

/* Add an arc to those that `node` keeps, which end the array so far. Its first always stays. */
static void keep_unless_repeat(WordArc *arcs, KeptArcs *nodes, KeptArcs *node, WordArc arc) {
    for (int32_t i = node->first; i < node->last; i++)
        if (repeats(arcs, nodes, &arc, arcs + i))
            return;
    for (int32_t i = node->last - 1; i > node->first; i--)
        if (repeats(arcs, nodes, arcs + i, &arc)) {
            node->last--;
            arcs[i] = arcs[node->last];
        }
    arcs[node->last++] = arc;
}

/* Close the gaps that the nodes which now lead nowhere leave. */
static void drop_dead_ends(WordLattice *lattice, KeptArcs *nodes, int32_t final) {
    WordArc *arcs = lattice->arcs;
    nodes[final].number = 1;
    for (int32_t i = nodes[final].last - 1; i >= 0; i--)
        nodes[arcs[i].source].number |= nodes[arcs[i].target].number;
    nodes[0].number = 0;
    lattice->n_arcs = 0;
    for (int32_t node = 1, n_nodes = 1; node <= final; node++) {
        if (!nodes[node].number)
            continue;
        nodes[node].number = n_nodes++;
        for (int32_t i = nodes[node].first; i < nodes[node].last; i++) {
            WordArc arc = arcs[i];
            arc.source = nodes[arc.source].number;
            arc.target = nodes[node].number;
            arcs[lattice->n_arcs++] = arc;
        }
    }
}

bool drop_repeats(WordLattice *lattice) {
    WordArc *arcs = lattice->arcs;
    const int32_t final = arcs[lattice->n_arcs - 1].target;
    KeptArcs *nodes = calloc((size_t)final + 1, sizeof *nodes);
    if (!nodes)
        return false;
    for (int32_t i = 0, node = 1; node <= final; node++) {
        nodes[node] = (KeptArcs){.first = nodes[node - 1].last, .last = nodes[node - 1].last};
        for (; i < lattice->n_arcs && arcs[i].target == node; i++)
            keep_unless_repeat(arcs, nodes, nodes + node, arcs[i]);
    }
    drop_dead_ends(lattice, nodes, final);
    free(nodes);
    return true;
}
