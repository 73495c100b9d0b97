/* Small steps over cells, for the code that builds them and the code that searches them. */
#pragma once
#include <math.h>
#include <stdbool.h>

#include "common/numbers.h"
#include "graph/native/cells.h"

static inline int32_t kind_of(const Arc *arc) { return -(int32_t)(-(uint32_t)arc->label % KINDS); }
static inline int32_t context_of(const Arc *arc) { return (int32_t)(-(uint32_t)arc->label / KINDS); }
static inline bool has_target(const Arc *arc) { return arc->label >= WORD; }
static inline const State *target_of(const Arc *arc) { return &((const Cell *)arc)[arc->target].state; }

/* A state's emitting arcs start at arcs_of, and end where its epsilons start. */
static inline const Arc *arcs_of(const State *state) { return &((const Cell *)state)[1].arc; }
static inline const Arc *epsilons_of(const State *state) { return arcs_of(state) + state->emitting; }

static inline int32_t n_cells_of(const State *state) { return 1 + state->emitting + state->epsilons; }
static inline int32_t offset_of(const Cell *cells, const State *state) {
    return (int32_t)((const Cell *)state - cells);
}

/* Whether a token here has a next frame. */
static inline bool has_future(const State *state) { return state->emitting || state->loop < INFINITY; }

/* In a graph of letters, return where the arcs that read `letter` start, if the state has any. */
INLINE const Arc *seek_letter(const State *state, int32_t letter) {
    const Arc *arc = arcs_of(state);
    for (int32_t n = state->emitting; n > 1; n -= n / 2)
        arc = arc[n / 2 - 1].label < letter ? arc + n / 2 : arc;
    return arc;
}

/* Return the first of those arcs, or NULL. */
INLINE const Arc *find_letter(const State *state, int32_t letter) {
    const Arc *arc = seek_letter(state, letter);
    return state->emitting && arc->label == letter ? arc : NULL;
}

/* Return the cost of ending in `state`: INFINITY unless it is final. */
static inline float final_cost(const State *state) {
    const Arc *arcs = epsilons_of(state);
    float cost = INFINITY;
    for (int32_t i = 0; i < state->epsilons; i++)
        if (arcs[i].label == FINAL)
            cost = min_float(arcs[i].cost, cost);
    return cost;
}

/* Order a state's arcs as the search expects, and count them into `state`. Emitting arcs go by cost in an HMM graph,
 * where the search stops at the first that is too dear, and otherwise by label, where it looks for one. */
void sort_arcs(State *state, Arc *arcs, int32_t n, bool by_cost);

/* Replace each arc's target, a state's number, by the distance to that state's place in `offsets`. */
void resolve_targets(Cell *cells, int32_t n, const int32_t *offsets);
