/* Composes a lattice of words with an n-gram, for rescoring: each node is split by the n-gram's states there. */
#include "common/arrays.h"
#include "lattice/native/word_arcs.h"
#include "lm/native/advance.h"

typedef struct {
    const LmAutomaton *lm;
    const int32_t *words, *offsets;
    int32_t unknown, max_arcs;
    WordLattice *result;
    int32_t *first_copy; /* by old node: its first new one */
    int32_t *lm_states;  /* by new node */
    int32_t n_nodes;
    int64_t arcs_capacity, lm_states_capacity;
} Composition;

/* A word that the model lacks leaves the history as <unk> does or, failing that, empty. */
static float score_word(const Composition *c, int32_t *state, int32_t word) {
    const int32_t before = *state;
    const float cost = lm_advance(c->lm, before, word, state);
    if (cost < INFINITY)
        return cost;
    if (lm_advance(c->lm, before, c->unknown, state) == INFINITY)
        *state = 0;
    return NAN;
}

/* Copy arcs[index] from each copy of its source. Until its node is made, a copy's target is a state of the model. */
static bool copy_arc(Composition *c, const WordArc *arcs, int32_t index) {
    const WordArc *arc = arcs + index;
    const int32_t first = c->first_copy[arc->source], last = c->first_copy[arc->source + 1];
    const int64_t needed = (int64_t)c->result->n_arcs + last - first;
    if (needed > c->max_arcs || !RESERVE(c->result->arcs, c->arcs_capacity, needed) ||
        !RESERVE(c->lm_states, c->lm_states_capacity, needed + 1))
        return false;
    for (int32_t source = first; source < last; source++) {
        WordArc copy = {.source = source, .target = c->lm_states[source], .word = index};
        if (arc->word < 0) {
            copy.graph = score_word(c, &copy.target, c->lm->end_word);
            copy.target = 0;
        } else {
            for (int32_t k = c->offsets[arc->word]; k < c->offsets[arc->word + 1]; k++)
                copy.graph += score_word(c, &copy.target, c->words[k]);
        }
        c->result->arcs[c->result->n_arcs++] = copy;
    }
    return true;
}

static int by_lm_state(const void *left, const void *right) {
    const WordArc *a = left, *b = right;
    if (a->target != b->target)
        return a->target - b->target;
    return a->word != b->word ? a->word - b->word : a->source - b->source;
}

/* Make a node for each state of the model that the copies from `first` on lead to. */
static void add_nodes(Composition *c, int32_t first) {
    WordArc *copies = c->result->arcs;
    if (c->result->n_arcs > first)
        qsort(copies + first, (size_t)(c->result->n_arcs - first), sizeof *copies, by_lm_state);
    for (int32_t i = first; i < c->result->n_arcs; i++) {
        if (i == first || copies[i].target != c->lm_states[c->n_nodes - 1])
            c->lm_states[c->n_nodes++] = copies[i].target;
        copies[i].target = c->n_nodes - 1;
    }
}

static bool compose(Composition *c, const WordArc *arcs, int32_t n_arcs) {
    if (!c->result || !c->first_copy || !RESERVE(c->lm_states, c->lm_states_capacity, 1))
        return false;
    c->lm_states[c->n_nodes++] = c->lm->start;
    for (int32_t i = 0, node = 1; i < n_arcs; node++) {
        const int32_t first = c->result->n_arcs;
        c->first_copy[node] = c->n_nodes;
        for (; i < n_arcs && arcs[i].target == node; i++)
            if (!copy_arc(c, arcs, i))
                return false;
        add_nodes(c, first);
    }
    return true;
}

WordLattice *lattice_expand(const WordArc *arcs, int32_t n_arcs, const LmAutomaton *lm, const int32_t *words,
                            const int32_t *offsets, int32_t unknown, int32_t max_arcs) {
    Composition c = {.lm = lm, .words = words, .offsets = offsets, .unknown = unknown, .max_arcs = max_arcs};
    c.result = calloc(1, sizeof *c.result);
    c.first_copy = calloc((size_t)arcs[n_arcs - 1].target + 1, sizeof *c.first_copy);
    const bool composed = compose(&c, arcs, n_arcs);
    free(c.first_copy);
    free(c.lm_states);
    if (composed)
        return c.result;
    lattice_free(c.result);
    return NULL;
}
