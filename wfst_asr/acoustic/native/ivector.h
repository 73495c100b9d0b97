/* Kaldi's online i-vectors: the MAP estimate of a speaker's place in a subspace, from the frames so far. */
#pragma once
#include "acoustic/native/cmvn.h"
#include "acoustic/native/nnet.h"

enum { IVECTOR_MAX_SELECTED = 64 };

typedef struct {
    const Cmvn *cmvn;
    const Nnet *ubm; /* from [raw, normalised] frames to [the Gaussians' log-likelihoods, features] */
    int32_t n_gaussians, feature_dim, dim, n_selected;
    double min_posterior, posterior_scale, max_count, prior_offset;
    const float *projections; /* [n_gaussians][feature_dim][dim]: inv(Sigma) M */
    const float *precisions;  /* [n_gaussians][dim * (dim + 1) / 2]: the lower triangle of M' inv(Sigma) M */
} IvectorExtractor;

typedef struct IvectorStream IvectorStream;

/* `stats` is [count, linear term, lower triangle of the quadratic term], without the prior. Each estimate brings it up
 * to date. It and `speaker`, the CMVN statistics or NULL, must outlive the stream. Returns NULL if out of memory. */
IvectorStream *ivector_new(const IvectorExtractor *extractor, const double *speaker, double *stats);
void ivector_free(IvectorStream *stream);
void ivector_accept(IvectorStream *stream, const float *frames, int64_t n_frames);

/* Says that no frame follows, so that the latest ones need not wait for their right context. */
void ivector_finish(IvectorStream *stream);
void ivector_estimate(IvectorStream *stream, float *ivector);
