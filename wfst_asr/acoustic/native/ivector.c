#include "acoustic/native/ivector.h"

#include <float.h>

#include "common/arrays.h"
#include "common/numbers.h"

enum { CONJUGATE_GRADIENT_STEPS = 15, LANES = 16 }; /* so many steps as Kaldi takes, from the last estimate */

struct IvectorStream {
    const IvectorExtractor *extractor;
    CmvnStream *cmvn;
    NnetStream *ubm;
    int64_t end, n_waiting; /* of the UBM's input, and how much of that it has not used */
    bool is_stale;
    double *stats, *estimate, *matrix, *vectors;
    float *counts; /* each Gaussian's posteriors that `stats` lacks, */
    float *sums;   /* and their products with the features: [n_gaussians][feature_dim] */
    float *rows, *linear;
};

typedef struct {
    int32_t gaussian;
    float weight;
} Posterior;

IvectorStream *ivector_new(const IvectorExtractor *extractor, const double *speaker, double *stats) {
    const size_t dim = extractor->dim, n_gaussians = extractor->n_gaussians, feature_dim = extractor->feature_dim;
    const size_t n_doubles = dim * (dim + 4), n_sums = n_gaussians * feature_dim;
    const size_t n_floats = n_gaussians + n_sums + dim + NNET_STEP * (n_gaussians + feature_dim);
    IvectorStream *stream = calloc(1, sizeof *stream + n_doubles * sizeof(double) + n_floats * sizeof(float));
    if (!stream)
        return NULL;
    stream->extractor = extractor;
    stream->stats = stats;
    stream->is_stale = stats[0] > 0;
    stream->estimate = (double *)(stream + 1);
    stream->estimate[0] = extractor->prior_offset;
    stream->matrix = stream->estimate + dim;
    stream->vectors = stream->matrix + dim * dim;
    stream->counts = (float *)(stream->estimate + n_doubles);
    stream->sums = stream->counts + n_gaussians;
    stream->linear = stream->sums + n_sums;
    stream->rows = stream->linear + dim;
    stream->cmvn = cmvn_new(extractor->cmvn, speaker);
    stream->ubm = nnet_new(extractor->ubm);
    if (stream->cmvn && stream->ubm)
        return stream;
    ivector_free(stream);
    return NULL;
}

void ivector_free(IvectorStream *stream) {
    if (!stream)
        return;
    cmvn_free(stream->cmvn);
    nnet_free(stream->ubm);
    free(stream);
}

/* List the likeliest Gaussians, best first, with posteriors that sum to 1. Return how many. */
INLINE int32_t select_gaussians(const IvectorExtractor *extractor, const float *likelihoods, Posterior *best) {
    const int32_t n_gaussians = extractor->n_gaussians, whole = n_gaussians / LANES * LANES;
    float largest[LANES]; /* of the Gaussians that are equal modulo LANES */
    for (int32_t lane = 0; lane < LANES; lane++)
        largest[lane] = whole + lane < n_gaussians ? likelihoods[whole + lane] : -FLT_MAX;
    for (int32_t g = 0; g < whole; g += LANES)
        for (int32_t lane = 0; lane < LANES; lane++)
            largest[lane] = likelihoods[g + lane] > largest[lane] ? likelihoods[g + lane] : largest[lane];
    float top = -FLT_MAX;
    for (int32_t lane = 0; lane < LANES; lane++)
        top = largest[lane] > top ? largest[lane] : top;

    const float cutoff = top + logf((float)extractor->min_posterior);
    int32_t n = 0;
    for (int32_t lane = 0; lane < LANES; lane++) {
        if (!(largest[lane] > cutoff))
            continue;
        for (int32_t g = lane; g < n_gaussians; g += LANES) {
            if (!(likelihoods[g] > cutoff))
                continue;
            const Posterior posterior = {g, expf(likelihoods[g] - top)};
            int32_t i = n;
            for (; i > 0 && best[i - 1].weight < posterior.weight; i--)
                best[i] = best[i - 1];
            best[i] = posterior;
            n = min_int(n + 1, extractor->n_selected);
        }
    }

    float total = 0;
    for (int32_t i = 0; i < n; i++)
        total += best[i].weight;
    const float least = (float)extractor->min_posterior * total;
    while (n > 1 && best[n - 1].weight < least)
        total -= best[--n].weight;
    for (int32_t i = 0; i < n; i++)
        best[i].weight /= total;
    return n;
}

VECTORISED void use_waiting_frames(IvectorStream *stream) {
    const IvectorExtractor *extractor = stream->extractor;
    const size_t n_gaussians = extractor->n_gaussians, feature_dim = extractor->feature_dim;
    const int32_t n_rows = stream->end ? nnet_advance(stream->ubm, stream->end, stream->rows) : 0;
    stream->n_waiting = 0;
    stream->is_stale |= n_rows > 0;
    for (int32_t r = 0; r < n_rows; r++) {
        const float *likelihoods = stream->rows + r * (n_gaussians + feature_dim);
        const float *restrict features = likelihoods + n_gaussians;
        Posterior best[IVECTOR_MAX_SELECTED + 1];
        const int32_t n = select_gaussians(extractor, likelihoods, best);
        for (int32_t i = 0; i < n; i++) {
            const float weight = best[i].weight * (float)extractor->posterior_scale;
            float *restrict sums = stream->sums + best[i].gaussian * feature_dim;
            stream->counts[best[i].gaussian] += weight;
            for (size_t f = 0; f < feature_dim; f++)
                sums[f] += weight * features[f];
        }
    }
}

static void count_frame(IvectorStream *stream) {
    stream->end++;
    if (++stream->n_waiting == NNET_STEP)
        use_waiting_frames(stream);
}

void ivector_accept(IvectorStream *stream, const float *frames, int64_t n_frames) {
    const size_t dim = stream->extractor->cmvn->dim;
    for (const float *frame = frames; frame < frames + n_frames * dim; frame += dim) {
        float *row = nnet_input(stream->ubm, stream->end);
        memcpy(row, frame, dim * sizeof(float));
        cmvn_accept(stream->cmvn, frame, row + dim);
        for (int64_t t = stream->extractor->ubm->layers->first; !stream->end && t < 0; t++)
            memcpy(nnet_input(stream->ubm, t), row, 2 * dim * sizeof(float));
        count_frame(stream);
    }
}

void ivector_finish(IvectorStream *stream) {
    const Nnet *ubm = stream->extractor->ubm;
    for (int32_t i = 0; stream->end && i < ubm->layers[ubm->n_layers - 1].delay; i++) {
        const float *latest = nnet_input(stream->ubm, stream->end - 1);
        memcpy(nnet_input(stream->ubm, stream->end), latest, ubm->layers->dim * sizeof(float));
        count_frame(stream);
    }
}

/* Each Gaussian's matrices are read once for all the frames since the last estimate. */
INLINE void update_stats(IvectorStream *stream) {
    const IvectorExtractor *extractor = stream->extractor;
    const size_t dim = extractor->dim, feature_dim = extractor->feature_dim, triangle = dim * (dim + 1) / 2;
    double *restrict linear = stream->stats + 1, *restrict quadratic = linear + dim;
    float *restrict part = stream->linear;
    for (size_t g = 0; g < (size_t)extractor->n_gaussians; g++) {
        const double count = stream->counts[g];
        if (count == 0)
            continue;
        const float *projection = extractor->projections + g * feature_dim * dim;
        float *sums = stream->sums + g * feature_dim;
        memset(part, 0, dim * sizeof(float));
        for (size_t f = 0; f < feature_dim; f++)
            for (size_t i = 0; i < dim; i++)
                part[i] += sums[f] * projection[f * dim + i];
        for (size_t i = 0; i < dim; i++)
            linear[i] += part[i];
        const float *precision = extractor->precisions + g * triangle;
        for (size_t i = 0; i < triangle; i++)
            quadratic[i] += count * precision[i];
        stream->stats[0] += count;
        stream->counts[g] = 0;
        memset(sums, 0, feature_dim * sizeof(float));
    }
}

INLINE void times_symmetric(const double *restrict matrix, const double *restrict x, size_t dim, double *restrict y) {
    memset(y, 0, dim * sizeof(double));
    for (size_t j = 0; j < dim; j++)
        for (size_t i = 0; i < dim; i++)
            y[i] += matrix[j * dim + i] * x[j];
}

INLINE double dot(const double *a, const double *b, size_t dim) {
    double sum = 0;
    for (size_t i = 0; i < dim; i++)
        sum += a[i] * b[i];
    return sum;
}

VECTORISED void solve(IvectorStream *stream) {
    const IvectorExtractor *extractor = stream->extractor;
    const size_t dim = extractor->dim;
    update_stats(stream);

    /* Past `max_count`, the prior grows with the data, so that long utterances look like those of training. */
    const double prior = extractor->max_count > 0 ? max_double(stream->stats[0] / extractor->max_count, 1) : 1;
    const double *linear = stream->stats + 1, *quadratic = linear + dim;
    double *matrix = stream->matrix, *x = stream->estimate;
    for (size_t i = 0; i < dim; i++) {
        for (size_t j = 0; j <= i; j++)
            matrix[i * dim + j] = matrix[j * dim + i] = *quadratic++;
        matrix[i * dim + i] += prior;
    }

    double *residual = stream->vectors, *direction = residual + dim, *product = direction + dim;
    times_symmetric(matrix, x, dim, product);
    product[0] -= prior * extractor->prior_offset;
    for (size_t i = 0; i < dim; i++)
        direction[i] = residual[i] = linear[i] - product[i];
    double error = dot(residual, residual, dim);
    for (int32_t k = 0; k < CONJUGATE_GRADIENT_STEPS && error > 1e-60; k++) {
        times_symmetric(matrix, direction, dim, product);
        const double step = error / dot(direction, product, dim), previous = error;
        for (size_t i = 0; i < dim; i++) {
            x[i] += step * direction[i];
            residual[i] -= step * product[i];
        }
        error = dot(residual, residual, dim);
        for (size_t i = 0; i < dim; i++)
            direction[i] = residual[i] + error / previous * direction[i];
    }
}

void ivector_estimate(IvectorStream *stream, float *ivector) {
    use_waiting_frames(stream);
    if (stream->is_stale)
        solve(stream);
    stream->is_stale = false;
    for (int32_t i = 0; i < stream->extractor->dim; i++)
        ivector[i] = (float)(stream->estimate[i] - (i ? 0 : stream->extractor->prior_offset));
}
