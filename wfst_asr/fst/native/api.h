#pragma once
#include <stdint.h>

/* The body of a `vector` FST: for each state its final cost, its number of arcs, and those. */
typedef struct {
    const char *bytes;
    int64_t size, position;
    char *arcs; /* where the next arc goes, with room for all that `bytes` can hold */
} Body;

/* Read up to `n` states, and return how many. It stops before one that does not fit in the body. */
int32_t read_states(Body *body, int32_t n, float *finals, int32_t *counts);
