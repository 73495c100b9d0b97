/* Finds the score columns that an HMM graph can read straight after a given one. */
#include "graph/native/api.h"
#include "graph/native/arcs.h"

static void note(int32_t column, int32_t *found, int32_t *n, int32_t most, int32_t *seen, int32_t stamp) {
    if (seen[column] != stamp && *n <= most)
        seen[column] = stamp, found[(*n)++] = column;
}

int32_t find_successors(const Cell *cells, int32_t column, int32_t *stack, int32_t depth, int32_t *seen_cells,
                        int32_t *seen_columns, int32_t *found, int32_t most) {
    const int32_t stamp = seen_columns[column] = column + 1, n_given = depth;
    int32_t n = 0;
    depth = 0;
    for (int32_t i = 0; i < n_given; i++)
        if (seen_cells[stack[i]] != stamp)
            seen_cells[stack[depth++] = stack[i]] = stamp;
    while (depth && n <= most) {
        const State *state = &cells[stack[--depth]].state;
        if (state->loop < INFINITY)
            note(state->column, found, &n, most, seen_columns, stamp);
        for (const Arc *arc = arcs_of(state), *end = arc + state->emitting + state->epsilons; arc < end; arc++) {
            if (arc->label >= 0) {
                note(arc->label, found, &n, most, seen_columns, stamp);
            } else if (has_target(arc)) {
                int32_t target = (int32_t)((const Cell *)target_of(arc) - cells);
                if (seen_cells[target] != stamp)
                    seen_cells[stack[depth++] = target] = stamp;
            }
        }
    }
    return n;
}
