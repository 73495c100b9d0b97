/* From features to a network's scores, as Kaldi's online2 decoders do it when they are fed a frame at a time.
 *
 * The network moves on by whole chunks. Each takes a new i-vector, from all the frames so far, which serves the input
 * from the next multiple of the chunk's length. The first and last frames are repeated for context. */
#pragma once
#include "acoustic/native/ivector.h"

typedef struct OnlineStream OnlineStream;

/* `cmvn` and `ivectors` may be NULL, and must outlive the stream. The input's ring must have room for both contexts, a
 * chunk and a step. Returns NULL if out of memory. */
OnlineStream *online_new(const Nnet *nnet, int32_t feature_dim, int32_t chunk, CmvnStream *cmvn, IvectorStream *ivectors);
void online_free(OnlineStream *stream);

/* Returns how many frames of scores the same call of `online_accept` would write. */
int64_t online_ready(const OnlineStream *stream, int64_t n_frames, int32_t last);
void online_accept(OnlineStream *stream, const float *frames, int64_t n_frames, int32_t last, float *scores);
