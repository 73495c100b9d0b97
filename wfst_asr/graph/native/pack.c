/* From a list of arcs to cells, and the check that makes cells from a file safe to search. */
#include <stdlib.h>

#include "graph/native/api.h"
#include "graph/native/arcs.h"

static int by_label_then_cost(const void *left, const void *right) {
    const Arc *a = left, *b = right;
    uint32_t x = (uint32_t)a->label, y = (uint32_t)b->label; /* unsigned, so that epsilons come last */
    if (x != y)
        return x < y ? -1 : 1;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    if (a->olabel != b->olabel)
        return a->olabel < b->olabel ? -1 : 1;
    return (a->target > b->target) - (a->target < b->target);
}

static int by_cost_then_label(const void *left, const void *right) {
    const Arc *a = left, *b = right;
    if (a->label >= 0 && b->label >= 0 && a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return by_label_then_cost(a, b);
}

void sort_arcs(State *state, Arc *arcs, int32_t n, bool by_cost) {
    if (n > 1)
        qsort(arcs, (size_t)n, sizeof *arcs, by_cost ? by_cost_then_label : by_label_then_cost);
    state->emitting = 0;
    while (state->emitting < n && arcs[state->emitting].label >= 0)
        state->emitting++;
    state->epsilons = n - state->emitting;
}

/* Write the cells of `source`, whose arcs are linked from `last` through `earlier`, and return their number. */
static int32_t pack_state(int32_t source, int32_t last, const int32_t *earlier, const Arc *arcs, bool hmm,
                          Cell *cells) {
    State state = {.loop = INFINITY};
    int32_t n = 0;
    for (int32_t i = last; i >= 0; i = earlier[i]) {
        Arc arc = arcs[i];
        if (hmm && arc.label >= 0 && arc.target == source && arc.olabel == NO_OLABEL && state.loop == INFINITY) {
            state.column = arc.label;
            state.loop = arc.cost;
            continue;
        }
        if (!hmm && (arc.label >= 0 || arc.label == FINAL))
            state.loop = 0; /* CTC may wait, on blanks and repeats, wherever it has something to wait for */
        n++;
        cells[n].arc = arc;
    }
    sort_arcs(&state, (Arc *)(cells + 1), n, hmm);
    cells->state = state;
    return n + 1;
}

enum { UNSEEN = -1, WAITING = -2 }; /* a state's offset until it is packed */

static void push_if_unseen(int32_t state, int32_t *offsets, int32_t *stack, int32_t *depth) {
    if (offsets[state] != UNSEEN)
        return;
    offsets[state] = WAITING;
    stack[*depth] = state;
    *depth += 1;
}

int64_t pack_cells(int32_t n_states, int32_t n_arcs, const int32_t *sources, const Arc *arcs, int32_t n_roots,
                   const int32_t *roots, bool hmm, Cell *cells, int32_t *offsets) {
    int32_t *last = malloc((2 * (size_t)n_states + (size_t)n_arcs + 1) * sizeof *last);
    if (!last)
        return -1;
    int32_t *stack = last + n_states, *earlier = stack + n_states;
    for (int32_t state = 0; state < n_states; state++) {
        last[state] = -1;
        offsets[state] = UNSEEN;
    }
    for (int32_t i = 0; i < n_arcs; i++) {
        earlier[i] = last[sources[i]];
        last[sources[i]] = i;
    }

    int32_t depth = 0, n = 0;
    for (int32_t i = n_roots - 1; i >= 0; i--)
        push_if_unseen(roots[i], offsets, stack, &depth);
    while (depth) {
        depth--;
        const int32_t source = stack[depth], first = n;
        offsets[source] = first;
        n += pack_state(source, last[source], earlier, arcs, hmm, cells + first);
        for (int32_t i = n - 1; i > first; i--)
            if (has_target(&cells[i].arc))
                push_if_unseen(cells[i].arc.target, offsets, stack, &depth);
    }
    free(last);
    resolve_targets(cells, n, offsets);
    return n;
}

void resolve_targets(Cell *cells, int32_t n, const int32_t *offsets) {
    for (int32_t first = 0; first < n; first += n_cells_of(&cells[first].state))
        for (int32_t i = first + 1, end = first + n_cells_of(&cells[first].state); i < end; i++)
            if (has_target(&cells[i].arc))
                cells[i].arc.target = offsets[cells[i].arc.target] - i;
}

static bool below(int64_t value, int32_t limit) { return value >= 0 && value < limit; }

static bool check_arc(const Arc *arc, bool emits, const Limits *limits) {
    if (!(arc->cost > -INFINITY))
        return false;
    if (emits)
        return below(arc->label, limits->labels) &&
               (arc->olabel == NO_OLABEL || below(FIRST_UNIT - (int64_t)arc->olabel, limits->units));
    if (arc->label < 0 && kind_of(arc) == CALL)
        return below(context_of(arc), limits->contexts) && below(arc->target, limits->sites);
    if (arc->label == WORD)
        return below(arc->olabel, limits->words);
    return (arc->label == EPSILON || arc->label == FINAL) && (arc->olabel == NO_OLABEL || arc->olabel == GAP);
}

bool check_cells(const Cell *cells, int32_t n, const Limits *limits, uint8_t *is_state) {
    for (int32_t i = 0; i < n; i += n_cells_of(&cells[i].state)) {
        const State *state = &cells[i].state;
        if (!below(state->emitting, n - i) || !below(state->epsilons, n - i - state->emitting) ||
            !below(state->column, limits->columns) || !(state->loop > -INFINITY))
            return false;
        is_state[i] = 1;
    }
    for (int32_t i = 0, first_epsilon = 0; i < n; i++) {
        const Arc *arc = &cells[i].arc;
        if (is_state[i])
            first_epsilon = i + 1 + cells[i].state.emitting;
        else if (!check_arc(arc, i < first_epsilon, limits) ||
                 (has_target(arc) && !(below((int64_t)i + arc->target, n) && is_state[i + arc->target])))
            return false;
    }
    return true;
}
