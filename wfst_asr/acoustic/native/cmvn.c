#include "acoustic/native/cmvn.h"

#include "common/arrays.h"
#include "common/numbers.h"

#define MIN_VARIANCE 1e-20

struct CmvnStream {
    const Cmvn *cmvn;
    const double *speaker;
    int64_t n_frames;
    float *window; /* a ring of frames, zeros at first */
    double sums[]; /* over the window: [values, squares][dim] */
};

CmvnStream *cmvn_new(const Cmvn *cmvn, const double *speaker) {
    const size_t dim = cmvn->dim;
    CmvnStream *stream = calloc(1, sizeof *stream + dim * (2 * sizeof(double) + cmvn->window * sizeof(float)));
    if (!stream)
        return NULL;
    stream->cmvn = cmvn;
    stream->speaker = speaker;
    stream->window = (float *)(stream->sums + 2 * dim);
    return stream;
}

void cmvn_free(CmvnStream *stream) { free(stream); }

VECTORISED void normalize(CmvnStream *stream, const float *restrict frame, float *restrict normalized) {
    const Cmvn *cmvn = stream->cmvn;
    const int32_t dim = cmvn->dim;
    double *restrict sums = stream->sums, *restrict squares = sums + dim;
    float *restrict oldest = stream->window + stream->n_frames++ % cmvn->window * dim;
    for (int32_t d = 0; d < dim; d++) {
        sums[d] += (double)frame[d] - oldest[d];
        squares[d] += (double)frame[d] * frame[d] - (double)oldest[d] * oldest[d];
        oldest[d] = frame[d];
    }

    const double *global = cmvn->global, *speaker = stream->speaker ? stream->speaker : global;
    const double own = min_double((double)stream->n_frames, cmvn->window), room = cmvn->window - own;
    const double from_speaker = stream->speaker ? min_double(min_double(room, cmvn->speaker_frames), speaker[dim]) : 0;
    const double from_global = min_double(room - from_speaker, cmvn->global_frames);
    const double total = own + from_speaker + from_global;
    double a = 1 / total, b = from_speaker / total / speaker[dim], c = from_global / total / global[dim];
    if (cmvn->is_offline && stream->speaker) {
        a = c = 0;
        b = 1 / speaker[dim];
    }
    for (int32_t d = 0; d < dim; d++)
        normalized[d] = (float)(frame[d] - (a * sums[d] + b * speaker[d] + c * global[d]));
    for (int32_t d = 0; cmvn->norm_vars && d < dim; d++) {
        const double mean = a * sums[d] + b * speaker[d] + c * global[d];
        const double square = a * squares[d] + b * speaker[dim + 1 + d] + c * global[dim + 1 + d];
        normalized[d] /= (float)sqrt(max_double(square - mean * mean, MIN_VARIANCE));
    }
}

void cmvn_accept(CmvnStream *stream, const float *frame, float *normalized) {
    if (stream->cmvn->norm_means)
        normalize(stream, frame, normalized);
    else
        memcpy(normalized, frame, stream->cmvn->dim * sizeof(float));
}
