/* Log-likelihoods of frames under many diagonal Gaussian mixtures. Nothing here keeps state. */
#pragma once
#include <stdint.h>

#include "acoustic/native/frontend.h"
#include "acoustic/native/online.h"
#include "acoustic/native/sparse.h"

/* Each instruction set includes those before it. */
enum { GMM_PORTABLE, GMM_AVX2, GMM_AVX512, GMM_AVX512_VNNI };
enum { GMM_FRAME_NORM = 32700, GMM_GAUSSIAN_NORM = 65000, GMM_MAX_DIM = 4096 };
enum { GMM_BLOCK_FRAMES = 96 }; /* scored together; a multiple of every kernel's tile */

/* Mixtures side by side in groups, one to a SIMD lane. With z = (x - center) * gain, a Gaussian's log2 density is
 * offset + scale * (w . [z0, z0^2 - 1, z1, z1^2 - 1, ...]).
 *
 * A cell is 32 bits: one float of w, or in a quantized bank two int16. The norms of a quantized w and of a quantized
 * frame are at most GMM_GAUSSIAN_NORM and GMM_FRAME_NORM, plus rounding, so their product fits 32 bits. */
typedef struct {
    int32_t instructions, quantized, dim, n_groups;
    int32_t adds;               /* these Gaussians complete mixtures that another bank has scored the rest of */
    const float *center, *gain; /* [dim] */
    const int32_t *sizes;       /* [n_groups] Gaussians a mixture, ascending */
    const int32_t *pdfs;        /* [n_groups][lanes] the column of each lane's score */
    const float *rows;          /* for each Gaussian of each group: [cells of w, scale, offset][lanes]; 64-aligned */
} GmmBank;

int32_t gmm_best_instructions(void);
int32_t gmm_lanes(int32_t instructions);

/* Fills the bank's columns of scores[n_frames][n_pdfs], in nats, from finite features. Returns 0 if out of memory. */
int32_t gmm_score(const GmmBank *bank, const float *features, int32_t n_frames, float *scores, int32_t n_pdfs);
