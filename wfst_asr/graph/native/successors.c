/* Finds the score columns that an HMM graph can read straight after each one. */
#include "graph/native/api.h"
#include "graph/native/arcs.h"

struct Successors {
    const Cell *cells;
    int32_t *firsts, *reached; /* column c leads to the states from reached[firsts[c]] on */
    int32_t *stack, *seen_states, *seen_columns; /* each `seen` has the last column that came to it, plus one */
};

static int32_t place_of(const Successors *s, const State *state) { return (int32_t)((const Cell *)state - s->cells); }

/* With no `reached`, count each column's arcs and self-loops into `firsts`. With it, list them from the back. */
static void list_reached(Successors *s, int32_t n_cells) {
    for (int32_t place = 0; place < n_cells;) {
        const State *state = &s->cells[place].state;
        for (int32_t i = state->loop < INFINITY ? -1 : 0; i < state->emitting; i++) {
            int32_t *first = s->firsts + (i < 0 ? state->column : arcs_of(state)[i].label);
            if (s->reached)
                s->reached[--*first] = i < 0 ? place : place_of(s, target_of(arcs_of(state) + i));
            else
                ++*first;
        }
        place += 1 + state->emitting + state->epsilons;
    }
}

Successors *successors_new(const Cell *cells, int32_t n_cells, int32_t n_columns) {
    Successors *s = calloc(1, sizeof *s + (3 * (size_t)n_cells + 2 * (size_t)n_columns + 1) * sizeof(int32_t));
    if (!s)
        return NULL;
    s->cells = cells, s->firsts = (int32_t *)(s + 1), s->seen_columns = s->firsts + n_columns + 1;
    s->seen_states = s->seen_columns + n_columns, s->stack = s->seen_states + n_cells;
    list_reached(s, n_cells);
    for (int32_t column = 0; column < n_columns; column++)
        s->firsts[column + 1] += s->firsts[column];
    s->reached = s->stack + n_cells;
    list_reached(s, n_cells);
    return s;
}

void successors_free(Successors *s) { free(s); }

int32_t successors_of(Successors *s, int32_t column, int32_t *found, int32_t most) {
    const int32_t stamp = s->seen_columns[column] = column + 1;
    int32_t n = 0, depth = 0;
    for (int32_t i = s->firsts[column]; i < s->firsts[column + 1]; i++)
        if (s->seen_states[s->reached[i]] != stamp)
            s->seen_states[s->stack[depth++] = s->reached[i]] = stamp;
    while (depth) {
        const State *state = &s->cells[s->stack[--depth]].state;
        for (int32_t i = state->loop < INFINITY ? -1 : 0; i < state->emitting; i++) {
            int32_t next = i < 0 ? state->column : arcs_of(state)[i].label;
            if (s->seen_columns[next] == stamp)
                continue;
            if (n == most)
                return 0;
            s->seen_columns[found[n++] = next] = stamp;
        }
        const Arc *arc = arcs_of(state) + state->emitting;
        for (const Arc *end = arc + state->epsilons; arc < end; arc++)
            if (has_target(arc) && s->seen_states[place_of(s, target_of(arc))] != stamp)
                s->seen_states[s->stack[depth++] = place_of(s, target_of(arc))] = stamp;
    }
    return n;
}
