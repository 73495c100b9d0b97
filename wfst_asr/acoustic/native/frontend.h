/* Kaldi's filterbank and MFCC features. Frames lie side by side in SIMD lanes, so none depends on another. */
#pragma once
#include <stdint.h>

typedef struct {
    int32_t length, hop, padded; /* in samples */
    int32_t n_bins, n_cepstra;   /* no cepstra for a filterbank */
    int32_t dim, first_column;   /* of the bins or cepstra */
    int32_t energy_column;       /* or -1 */
    int32_t remove_offset, raw_energy, use_power, use_log;
    float preemphasis, energy_floor;
    const float *window;        /* [length] */
    const float *circle;        /* [padded][2]: exp(-2 pi i k / padded) */
    const int32_t *bin_ranges;  /* [n_bins][2]: the frequencies of each triangle */
    const float *bin_weights;   /* the triangles, end to end */
    const float *cosines;       /* [n_cepstra][n_bins] */
} MelFrontEnd;

/* Writes samples from -1 to 1 as 16-bit values plus dither, which depends only on their `position` in the signal. */
void scale_samples(const float *samples, int64_t n_samples, int64_t position, float dither, float *scaled);

/* Returns 0 if out of memory. */
int32_t mel_features(const MelFrontEnd *front, const float *samples, int64_t n_frames, float *features);
