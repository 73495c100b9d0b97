/* Diagonal mixtures, evaluated only where a beam or a list of posteriors asks for them. */
#pragma once
#include "hmm/native/posterior.h"

/* A Gaussian's log density, weight included, is its row of `parameters` times the powers [1, x, x * x] of a frame. */
typedef struct {
    int32_t n_pdfs, dim, largest; /* `largest`: the most Gaussians in one mixture */
    const int64_t *offsets;
    const float *parameters;
} Mixtures;

typedef struct SparseScorer SparseScorer;

SparseScorer *scorer_new(const Mixtures *mixtures, const float *frames, int64_t n_frames, double scale);
void scorer_free(SparseScorer *scorer);

/* The `fill` of the recursions' EmissionScores. */
void scorer_fill(void *scorer, int64_t frame, const int32_t *pdfs, int32_t n, double *out);

/* Share each posterior among its pdf's Gaussians. Add the shares of the frame's powers to each Gaussian's row of
 * `by_gaussian`, and the shares of the Gaussians' parameters to the frame's row of `by_frame`; either may be NULL.
 * Return the weighted log-likelihood, or NaN if memory ran out. */
double scorer_accumulate(SparseScorer *scorer, const Posterior *posteriors, int64_t n, float *by_gaussian,
                         float *by_frame);
