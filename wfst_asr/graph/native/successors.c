/* Finds the score columns that an HMM graph can read straight after each one. */
#include <stdlib.h>

#include "graph/native/api.h"
#include "graph/native/arcs.h"

struct Successors {
    const Cell *cells;
    int32_t *firsts, *reached; /* column c leads to the states from reached[firsts[c]] on */
    int32_t *stack, depth;
    int32_t *seen_states, *seen_columns; /* each has the last column that came to it, plus one */
};

/* The ways in which a state reads a frame are numbered as its emitting arcs, with -1 for a self-loop. */
static int32_t first_reading(const State *state) { return state->loop < INFINITY ? -1 : 0; }
static int32_t column_of(const State *state, int32_t i) { return i < 0 ? state->column : arcs_of(state)[i].label; }
static const State *state_after(const State *state, int32_t i) { return i < 0 ? state : target_of(arcs_of(state) + i); }

/* Sort the states that reading leads to by its column, by counting. */
static void list_reached(Successors *s, int32_t n_cells, int32_t n_columns) {
    for (int32_t offset = 0; offset < n_cells; offset += n_cells_of(&s->cells[offset].state)) {
        const State *state = &s->cells[offset].state;
        for (int32_t i = first_reading(state); i < state->emitting; i++)
            s->firsts[column_of(state, i)]++;
    }
    for (int32_t column = 0; column < n_columns; column++)
        s->firsts[column + 1] += s->firsts[column];
    for (int32_t offset = 0; offset < n_cells; offset += n_cells_of(&s->cells[offset].state)) {
        const State *state = &s->cells[offset].state;
        for (int32_t i = first_reading(state); i < state->emitting; i++) {
            int32_t *first = s->firsts + column_of(state, i);
            *first -= 1;
            s->reached[*first] = offset_of(s->cells, state_after(state, i));
        }
    }
}

Successors *successors_new(const Cell *cells, int32_t n_cells, int32_t n_columns) {
    Successors *s = calloc(1, sizeof *s + (3 * (size_t)n_cells + 2 * (size_t)n_columns + 1) * sizeof(int32_t));
    if (!s)
        return NULL;
    s->cells = cells;
    s->firsts = (int32_t *)(s + 1);
    s->seen_columns = s->firsts + n_columns + 1;
    s->seen_states = s->seen_columns + n_columns;
    s->stack = s->seen_states + n_cells;
    s->reached = s->stack + n_cells;
    list_reached(s, n_cells, n_columns);
    return s;
}

void successors_free(Successors *s) { free(s); }

static void visit(Successors *s, int32_t offset, int32_t stamp) {
    if (s->seen_states[offset] == stamp)
        return;
    s->seen_states[offset] = stamp;
    s->stack[s->depth++] = offset;
}

int32_t successors_of(Successors *s, int32_t column, int32_t *found, int32_t most) {
    const int32_t stamp = column + 1;
    int32_t n = 0;
    s->seen_columns[column] = stamp;
    s->depth = 0;
    for (int32_t i = s->firsts[column]; i < s->firsts[column + 1]; i++)
        visit(s, s->reached[i], stamp);
    while (s->depth) {
        s->depth--;
        const State *state = &s->cells[s->stack[s->depth]].state;
        for (int32_t i = first_reading(state); i < state->emitting; i++) {
            const int32_t next = column_of(state, i);
            if (s->seen_columns[next] == stamp)
                continue;
            if (n == most)
                return 0;
            s->seen_columns[next] = stamp;
            found[n++] = next;
        }
        for (const Arc *arc = epsilons_of(state), *end = arc + state->epsilons; arc < end; arc++)
            if (has_target(arc))
                visit(s, offset_of(s->cells, target_of(arc)), stamp);
    }
    return n;
}
