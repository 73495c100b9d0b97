/* Prepares blocks of frames, and runs on them the kernel that a bank was laid out for. */
#include "acoustic/native/api.h"

#include <float.h>

#include "acoustic/native/vectors.h"
#include "common/arrays.h"
#include "common/numbers.h"

#define LN2 0.69314718f
#define MANTISSA 0x7fffff
#define ONE 0x3f800000          /* the bits of 1.0f */
#define OCTAVE 8388608.0f       /* what doubling a float adds to its bits */
#define MAX_STANDARD_SCORE 1e6f /* wilder features are clipped, so that every sum stays finite */
enum { MAX_TILE_BYTES = 24 * 64 }; /* AVX-512's: 12 frames of two registers */

typedef union {
    float real;
    int32_t bits;
    int16_t halves[2];
} FrameCell;

typedef struct {
    size_t n_frames, depth, n_pdfs;
    float scales[GMM_BLOCK_FRAMES]; /* what one unit of each frame's cells is worth */
    FrameCell *cells;               /* [depth][GMM_BLOCK_FRAMES] */
    void *densities;                /* a tile for each Gaussian of the largest mixture, and one to spare */
    float *scores;
} FrameBlock;

#define TARGET
#define FRAMES 6 /* 12 sums, which leave 4 of 16 registers for the operands */
#ifdef __GNUC__
#define TO_INTS(x) __builtin_convertvector(x, Ints)
#define Ints Ints128
#define LARGER(a, b) ((Floats)(((a > b) & (Ints)(a)) | (~(a > b) & (Ints)(b))))
#else
#define TO_INTS(x) ((int32_t)(x))
#define Ints int32_t
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#endif

#define KERNEL portable_floats
#define Cell float
#define Cells Floats
#define DOT(sum, a, b) (sum + a * b)
#include "acoustic/native/kernel.h"

#ifdef X86
#undef TARGET
#undef Floats
#undef Ints
#undef LARGER
#define TARGET __attribute__((target("avx2,fma")))
#define Floats Floats256
#define Ints Ints256
#define LARGER _mm256_max_ps

#define KERNEL avx2_floats
#define Cell float
#define Cells Floats
#define DOT(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#include "acoustic/native/kernel.h"

#define KERNEL avx2_integers
#define Cell int32_t
#define Cells Ints
#define DOT(sum, a, b) (Ints) _mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b))
#include "acoustic/native/kernel.h"

#undef TARGET
#undef Floats
#undef Ints
#undef LARGER
#undef FRAMES
#define TARGET __attribute__((target("avx512f,avx512bw,fma")))
#define Floats Floats512
#define Ints Ints512
#define LARGER _mm512_max_ps
#define FRAMES 12 /* of 32 registers */

#define KERNEL avx512_floats
#define Cell float
#define Cells Floats
#define DOT(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#include "acoustic/native/kernel.h"

#define KERNEL avx512_integers
#define Cell int32_t
#define Cells Ints
#define DOT(sum, a, b) (Ints) _mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)a, (__m512i)b))
#include "acoustic/native/kernel.h"

#undef TARGET
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni,fma")))
#define KERNEL vnni_integers
#define Cell int32_t
#define Cells Ints
#define DOT(sum, a, b) (Ints) _mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#include "acoustic/native/kernel.h"
#endif

static const struct {
    int32_t lanes;
    void (*kernels[2])(const GmmBank *, const FrameBlock *); /* by `quantized` */
} INSTRUCTION_SETS[] = {
#ifdef __GNUC__
    {8, {portable_floats, NULL}},
#else
    {2, {portable_floats, NULL}},
#endif
#ifdef X86
    {16, {avx2_floats, avx2_integers}},
    {32, {avx512_floats, avx512_integers}},
    {32, {avx512_floats, vnni_integers}},
#endif
};

int32_t gmm_best_instructions(void) {
#ifdef X86
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))
        return __builtin_cpu_supports("avx512vnni") ? GMM_AVX512_VNNI : GMM_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return GMM_AVX2;
#endif
    return GMM_PORTABLE;
}

int32_t gmm_lanes(int32_t instructions) { return INSTRUCTION_SETS[instructions].lanes; }

static inline float standard_score(const GmmBank *bank, const float *frame, int32_t d) {
    const float z = (frame[d] - bank->center[d]) * bank->gain[d];
    return fabsf(z) < MAX_STANDARD_SCORE ? z : copysignf(MAX_STANDARD_SCORE, z);
}

static inline int16_t nearest(float x) { return (int16_t)((int32_t)(x + 32768.5f) - 32768); }

/* Each quantized frame has its own scale, so an outlier neither overflows nor coarsens the others. */
static void prepare(const GmmBank *bank, const float *frame, FrameBlock *block, size_t t) {
    FrameCell *cell = block->cells + t;
    float norm_squared = FLT_MIN;
    for (int32_t d = 0; d < bank->dim; d++) {
        const float z = standard_score(bank, frame, d), square = z * z - 1;
        norm_squared += z * z + square * square;
        if (!bank->quantized) {
            cell[2 * d * GMM_BLOCK_FRAMES].real = z;
            cell[(2 * d + 1) * GMM_BLOCK_FRAMES].real = square;
        }
    }
    block->scales[t] = bank->quantized ? sqrtf(norm_squared) / (float)GMM_FRAME_NORM : 1;
    const float gain = 1 / block->scales[t];
    for (int32_t d = 0; bank->quantized && d < bank->dim; d++) {
        const float z = standard_score(bank, frame, d);
        cell[d * GMM_BLOCK_FRAMES] = (FrameCell){.halves = {nearest(z * gain), nearest((z * z - 1) * gain)}};
    }
}

int32_t gmm_score(const GmmBank *bank, const float *features, int32_t n_frames, float *scores, int32_t n_pdfs) {
    FrameBlock block = {.depth = bank->quantized ? bank->dim : 2 * bank->dim, .n_pdfs = n_pdfs};
    char *space = malloc(((size_t)bank->sizes[bank->n_groups - 1] + 1) * MAX_TILE_BYTES + CACHE_LINE);
    block.cells = calloc(block.depth * GMM_BLOCK_FRAMES, sizeof(FrameCell));
    const int32_t allocated = space && block.cells;
    for (int32_t first = 0; allocated && first < n_frames; first += GMM_BLOCK_FRAMES) {
        block.densities = align_to_cache_line(space);
        block.n_frames = min_int(n_frames - first, GMM_BLOCK_FRAMES);
        block.scores = scores + (size_t)first * n_pdfs;
        for (size_t t = 0; t < block.n_frames; t++)
            prepare(bank, features + (first + t) * bank->dim, &block, t);
        INSTRUCTION_SETS[bank->instructions].kernels[bank->quantized](bank, &block);
    }
    free(space);
    free(block.cells);
    return allocated;
}
