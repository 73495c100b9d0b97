/* Small steps over cells, for the code that builds them and the code that searches them. */
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "graph/native/cells.h"

static inline int32_t kind_of(const Arc *arc) { return -(int32_t)(-(uint32_t)arc->label % KINDS); }
static inline int32_t context_of(const Arc *arc) { return (int32_t)(-(uint32_t)arc->label / KINDS); }
static inline bool has_target(const Arc *arc) { return arc->label >= WORD; }

static inline const Arc *arcs_of(const State *state) { return &((const Cell *)state)[1].arc; }
static inline const State *target_of(const Arc *arc) { return &((const Cell *)arc)[arc->target].state; }

/* Whether a token here has a next frame. */
static inline bool settles(const State *state) { return state->emitting || state->loop < INFINITY; }

static inline uint64_t mix(uint64_t key) { return key * 0x9E3779B97F4A7C15u; }

/* Make room in `*array` for `needed` items. On failure it stays as it was. */
static inline bool reserve(void *array, int64_t *capacity, int64_t needed, size_t size) {
    if (needed <= *capacity)
        return true;
    int64_t larger = needed + needed / 2 + 64;
    void *moved = needed < INT32_MAX ? realloc(*(void **)array, (size_t)larger * size) : NULL;
    if (moved)
        *(void **)array = moved, *capacity = larger;
    return moved != NULL;
}

/* Order a state's arcs as the search expects, and count them into `state`. Emitting arcs go by cost in an HMM graph,
 * where the search stops at the first that is too dear, and otherwise by label, where it looks for one. */
void arrange(State *state, Arc *arcs, int32_t n, bool by_cost);

/* Replace each arc's target, a state's number, by the distance to that state's place in `offsets`. */
void resolve_targets(Cell *cells, int32_t n, const int32_t *offsets);
