/* The search keeps many paths that say what a cheaper one does, at other times or by spelling a word out. They would
 * swell the lattice and its words' posteriors. Determinizing would remove them all, but lose the words' times. */
#include "common/numbers.h"
#include "lattice/native/word_arcs.h"

/* Two arcs' paths may be countless. Past these numbers of comparisons, for a pair and for an arc, both stay. */
enum { PAIR_COMPARISONS = 256, ARC_COMPARISONS = 4096 };

/* A path that backs off in the graph's LM look-ahead costs the same as one that does not, but for this. */
static const double ROUNDING = 1e-3;

typedef struct {
    const WordArc *arcs;
    const NodeArcs *nodes;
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
    const NodeArcs *from = c->nodes + arc->source, *rival = c->nodes + other->source;
    for (int32_t i = from->first; i < from->last; i++) {
        int32_t k = rival->first;
        while (k < rival->last && !is_repeat(c, c->arcs + i, c->arcs + k, lead))
            k++;
        if (k == rival->last)
            return false;
    }
    return true;
}

static bool repeats(const WordArc *arcs, const NodeArcs *nodes, const WordArc *arc, const WordArc *other,
                    int32_t *budget) {
    const int32_t allowed = min_int(*budget, PAIR_COMPARISONS);
    Comparison comparison = {arcs, nodes, allowed};
    const bool found = is_repeat(&comparison, arc, other, ROUNDING);
    *budget -= allowed - comparison.budget;
    return found;
}

bool add_unless_repeat(WordArc *arcs, NodeArcs *nodes, WordArc arc) {
    NodeArcs *node = nodes + arc.target;
    int32_t budget = ARC_COMPARISONS;
    for (int32_t i = node->first; i < node->last; i++)
        if (repeats(arcs, nodes, &arc, arcs + i, &budget))
            return false;
    for (int32_t i = node->last - 1; i > node->first; i--)
        if (repeats(arcs, nodes, arcs + i, &arc, &budget)) {
            node->last--;
            arcs[i] = arcs[node->last];
        }
    arcs[node->last++] = arc;
    return true;
}

void drop_dead_ends(WordLattice *lattice, NodeArcs *nodes, int32_t final) {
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
