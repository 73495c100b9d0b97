/* Quickselect. Its partitions have no branch, which on costs in no order would be mispredicted half of the time. */
#include "common/select.h"

#include <math.h>

#include "common/hash.h"

/* Move the values below `bound` to the front, and return how many they are. */
static int32_t partition(float *values, int32_t n, float bound) {
    int32_t n_below = 0;
    for (int32_t i = 0; i < n; i++) {
        const float value = values[i];
        values[i] = values[n_below];
        values[n_below] = value;
        n_below += value < bound;
    }
    return n_below;
}

Selection select_least(float *values, int32_t n, int32_t k) {
    for (;;) {
        const float pivot = values[(mix((uint64_t)n) >> 32) % (uint64_t)n]; /* so that sorted values are no slower */
        const int32_t n_below = partition(values, n, pivot);
        if (k <= n_below) {
            n = n_below;
            continue;
        }
        const int32_t n_up_to = n_below + partition(values + n_below, n - n_below, nextafterf(pivot, INFINITY));
        if (k <= n_up_to || pivot == INFINITY)
            return (Selection){pivot, k - n_below};
        values += n_up_to;
        n -= n_up_to;
        k -= n_up_to;
    }
}
