/* Kaldi's online CMVN: each frame is normalised by the statistics of a window that ends with it. */
#pragma once
#include <stdint.h>

/* Statistics are Kaldi's [[sums, count], [sums of squares, 0]]. */
typedef struct {
    int32_t dim, norm_means, norm_vars;
    int32_t is_offline; /* a speaker's statistics, if there are any, take the place of the window's */
    int32_t window;
    int32_t speaker_frames, global_frames; /* the most that each may add to a window that is not full */
    const double *global;
} Cmvn;

typedef struct CmvnStream CmvnStream;

/* `speaker`, which may be NULL, must outlive the stream. Returns NULL if out of memory. */
CmvnStream *cmvn_new(const Cmvn *cmvn, const double *speaker);
void cmvn_free(CmvnStream *stream);
void cmvn_accept(CmvnStream *stream, const float *frame, float *normalized);
