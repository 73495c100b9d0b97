/* The acoustic look-ahead of an HMM search. */
#pragma once
#include <stdlib.h>

#include "search/native/api.h"

enum { LANES = 32 };

/* `free` frees it. NULL means that memory ran out. */
typedef struct Outlook Outlook;
Outlook *outlook_new(const SearchGraph *network, const Options *options);

/* Make the estimates for LANES frames in a row, from the costs of the frames after the first of them. */
void estimate_outlook(Outlook *outlook, const float *const *rows, int32_t n_rows);

/* Add one of those frames' estimates to its costs, and return the least of the sums. */
float add_outlook(const Outlook *outlook, int32_t lane, const float *costs, float *sums);
