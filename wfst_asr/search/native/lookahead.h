/* The acoustic look-ahead of an HMM search. */
#pragma once
#include "search/native/api.h"

enum { LOOK_AHEAD_LANES = 32 }; /* the bytes of an AVX2 register */

/* `free` frees it. NULL means that memory ran out. */
typedef struct LookAhead LookAhead;
LookAhead *look_ahead_new(const SearchGraph *graph, const Options *options);

/* Make the estimates for LOOK_AHEAD_LANES frames in a row, from the costs of the frames after the first of them. */
void look_ahead_estimate(LookAhead *look_ahead, const float *const *rows, int32_t n_rows);

/* Add one of those frames' estimates to its costs, and return the least of the sums. */
float look_ahead_add(const LookAhead *look_ahead, int32_t lane, const float *costs, float *sums);
