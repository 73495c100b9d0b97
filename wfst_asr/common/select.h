/* Picks the k least of some values, in linear time. */
#pragma once
#include <stdbool.h>

#include "common/compiler.h"

/* They are those below `greatest`, and the first `n_ties` that equal it. */
typedef struct {
    float greatest;
    int32_t n_ties;
} Selection;

/* It reorders the values, none of which may be NaN. 0 < k <= n. */
Selection select_least(float *values, int32_t n, int32_t k);

/* Ask once for each value. */
INLINE bool is_selected(Selection *selection, float value) {
    if (RARELY(value == selection->greatest)) {
        selection->n_ties--;
        return selection->n_ties >= 0;
    }
    return value < selection->greatest;
}
