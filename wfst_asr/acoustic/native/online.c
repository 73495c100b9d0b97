#include "acoustic/native/online.h"

#include "common/arrays.h"
#include "common/numbers.h"

struct OnlineStream {
    const Nnet *nnet;
    NnetStream *network;
    CmvnStream *cmvn;
    IvectorStream *ivectors;
    int32_t feature_dim, chunk, right_context;
    /* used <= closed <= n_frames < chunk_end: the input that the network has used, that has i-vectors, that has come */
    int64_t used, closed, n_frames, chunk_end;
    int64_t n_scored;
    float *ivector;
};

OnlineStream *online_new(const Nnet *nnet, int32_t feature_dim, int32_t chunk, CmvnStream *cmvn, IvectorStream *ivectors) {
    OnlineStream *stream = calloc(1, sizeof *stream + nnet->layers->dim * sizeof(float));
    if (!stream)
        return NULL;
    *stream = (OnlineStream){nnet, nnet_new(nnet), cmvn, ivectors, feature_dim, chunk};
    stream->right_context = nnet->layers[nnet->n_layers - 1].delay;
    stream->used = stream->closed = nnet->layers->first;
    stream->chunk_end = chunk + stream->right_context;
    stream->ivector = (float *)(stream + 1);
    if (stream->network)
        return stream;
    free(stream);
    return NULL;
}

void online_free(OnlineStream *stream) {
    if (stream)
        nnet_free(stream->network);
    free(stream);
}

int64_t online_ready(const OnlineStream *stream, int64_t n_frames, int32_t last) {
    int64_t end = stream->n_frames + n_frames;
    if (!last)
        end = end < stream->right_context ? 0 : (end - stream->right_context) / stream->chunk * stream->chunk;
    return (end + stream->nnet->subsampling - 1) / stream->nnet->subsampling - stream->n_scored;
}

static void close_chunk(OnlineStream *stream) {
    const size_t bytes = (stream->nnet->layers->dim - stream->feature_dim) * sizeof(float);
    const bool is_first = stream->closed == stream->nnet->layers->first;
    const int64_t change = is_first ? stream->closed : (stream->closed + stream->chunk - 1) / stream->chunk * stream->chunk;
    for (int64_t t = stream->closed; stream->ivectors && t < stream->n_frames; t++) {
        if (t == change)
            ivector_estimate(stream->ivectors, stream->ivector);
        memcpy(nnet_input(stream->network, t) + stream->feature_dim, stream->ivector, bytes);
    }
    stream->closed = stream->n_frames;
    stream->chunk_end += stream->chunk;
}

/* Return where the next scores go. */
static float *advance(OnlineStream *stream, float *scores) {
    const size_t n_frames = nnet_advance(stream->network, stream->closed, scores);
    stream->used = stream->closed;
    stream->n_scored += n_frames;
    return scores + n_frames * stream->nnet->layers[stream->nnet->n_layers - 1].dim;
}

static float *count_frame(OnlineStream *stream, float *scores) {
    if (++stream->n_frames == stream->chunk_end)
        close_chunk(stream);
    return stream->closed - stream->used < NNET_STEP ? scores : advance(stream, scores);
}

void online_accept(OnlineStream *stream, const float *frames, int64_t n_frames, int32_t last, float *scores) {
    const size_t dim = stream->feature_dim, bytes = dim * sizeof(float);
    for (const float *frame = frames; frame < frames + n_frames * dim; frame += dim) {
        float *row = nnet_input(stream->network, stream->n_frames);
        if (stream->cmvn)
            cmvn_accept(stream->cmvn, frame, row);
        else
            memcpy(row, frame, bytes);
        for (int64_t t = stream->nnet->layers->first; !stream->n_frames && t < 0; t++)
            memcpy(nnet_input(stream->network, t), row, bytes);
        if (stream->ivectors)
            ivector_accept(stream->ivectors, frame, 1);
        scores = count_frame(stream, scores);
    }
    if (last && stream->n_frames) {
        if (stream->ivectors)
            ivector_finish(stream->ivectors);
        for (int32_t i = 0; i < stream->right_context; i++) {
            const float *latest = nnet_input(stream->network, stream->n_frames - 1);
            memcpy(nnet_input(stream->network, stream->n_frames), latest, bytes);
            scores = count_frame(stream, scores);
        }
        close_chunk(stream);
    }
    advance(stream, scores);
}
