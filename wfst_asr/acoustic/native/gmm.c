/* Prepares blocks of frames, and runs on them the kernel that a bank was laid out for. */
#include "acoustic/native/api.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#ifdef __GNUC__
#define ALIGNED __attribute__((aligned(64)))
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#else
#define ALIGNED
#define INLINE static inline
#define UNROLL
#endif
#if defined(__GNUC__) && !defined(__clang__)
#define LANEWISE _Pragma("GCC unroll 1") /* GCC would unroll a short loop before it tried to vectorise it */
#else
#define LANEWISE
#endif
#if defined(__GNUC__) && defined(__x86_64__)
#define X86
#include <immintrin.h>
#endif
#ifdef __aarch64__
#define LARGER fmaxf /* one instruction there, but not on x86 */
#else
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#endif

#define LN2 0.69314718f
#define MAX_STANDARD_SCORE 1e6f /* wilder features are clipped, so that every sum stays finite */
enum { MAX_TILE = 12 * 32 };

typedef union {
    float real;
    uint32_t bits;
    int16_t halves[2];
} Word;

typedef struct {
    int32_t n_frames, depth, n_pdfs;
    float scales[GMM_BLOCK_FRAMES]; /* what one unit of each frame's cells is worth */
    Word *cells;                    /* [depth][GMM_BLOCK_FRAMES] */
    float *densities;               /* room for a tile for each Gaussian of the largest mixture */
    float *scores;
} Block;

/* 2^x for x <= 0, within 0.012%, and exact at 0. */
INLINE float power_of_two(float x) {
    const float shift = 12582912.0f; /* 1.5 * 2^23: adding it leaves the nearest integer in the low bits */
    x = LARGER(x, -40.0f);
    const Word whole = {x + shift};
    const float f = x - (whole.real - shift);
    Word power = {1 + f * (0.69336869f + f * (0.24221838f + f * 0.05459283f))};
    power.bits += whole.bits << 23;
    return power.real;
}

/* log2(x) for x >= 1, within 2e-5. */
INLINE float logarithm_of(float x) {
    Word word = {x};
    const int32_t exponent = (int32_t)(word.bits >> 23) - 127;
    word.bits = (word.bits & 0x7fffff) | 0x3f800000;
    const float f = word.real - 1;
    return (float)exponent +
           f * (1.44187978f + f * (-0.70886388f + f * (0.41524096f + f * (-0.19351039f + f * 0.04526551f))));
}

#define TARGET
#define LANES 8
#define FRAMES 6
#define KERNEL portable_floats
#define Cell float
#ifdef __GNUC__
typedef float Floats __attribute__((vector_size(16), may_alias));
#define Vector Floats
#define SPLAT(x) ((Floats){x, x, x, x})
#else
#define Vector float
#define SPLAT(x) (x)
#endif
#define DOT(sum, a, b) (sum + a * b)
#include "acoustic/native/kernel.h"

#ifdef X86
#undef TARGET
#undef LANES
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 16

#define KERNEL avx2_floats
#define Cell float
#define Vector __m256
#define SPLAT _mm256_set1_ps
#define DOT(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#include "acoustic/native/kernel.h"

#define KERNEL avx2_integers
#define Cell int32_t
#define Vector __m256i
#define SPLAT _mm256_set1_epi32
#define DOT(sum, a, b) _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
#include "acoustic/native/kernel.h"

#undef TARGET
#undef LANES
#undef FRAMES
#define TARGET __attribute__((target("avx512f,avx512bw,fma")))
#define LANES 32
#define FRAMES 12

#define KERNEL avx512_floats
#define Cell float
#define Vector __m512
#define SPLAT _mm512_set1_ps
#define DOT(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#include "acoustic/native/kernel.h"

#define KERNEL avx512_integers
#define Cell int32_t
#define Vector __m512i
#define SPLAT _mm512_set1_epi32
#define DOT(sum, a, b) _mm512_add_epi32(sum, _mm512_madd_epi16(a, b))
#include "acoustic/native/kernel.h"

#undef TARGET
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni,fma")))
#define KERNEL vnni_integers
#define Cell int32_t
#define Vector __m512i
#define SPLAT _mm512_set1_epi32
#define DOT _mm512_dpwssd_epi32
#include "acoustic/native/kernel.h"
#endif

static const struct {
    int32_t lanes;
    void (*kernels[2])(const GmmBank *, const Block *); /* by `quantized` */
} INSTRUCTION_SETS[] = {
    {8, {portable_floats, NULL}},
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

INLINE float standard_score(const GmmBank *bank, const float *frame, int32_t d) {
    const float z = LARGER((frame[d] - bank->center[d]) * bank->gain[d], -MAX_STANDARD_SCORE);
    return z < MAX_STANDARD_SCORE ? z : MAX_STANDARD_SCORE;
}

INLINE int16_t nearest(float x) { return (int16_t)((int32_t)(x + 32768.5f) - 32768); }

/* Each quantized frame has its own scale, so an outlier neither overflows nor coarsens the others. */
static void prepare(const GmmBank *bank, const float *frame, Block *block, int32_t t) {
    Word *cell = block->cells + t;
    float squares = FLT_MIN;
    for (int32_t d = 0; d < bank->dim; d++) {
        const float z = standard_score(bank, frame, d), bent = z * z - 1;
        squares += z * z + bent * bent;
        if (!bank->quantized) {
            cell[2 * d * GMM_BLOCK_FRAMES].real = z;
            cell[(2 * d + 1) * GMM_BLOCK_FRAMES].real = bent;
        }
    }
    block->scales[t] = bank->quantized ? sqrtf(squares) / (float)GMM_FRAME_NORM : 1;
    const float gain = 1 / block->scales[t];
    for (int32_t d = 0; bank->quantized && d < bank->dim; d++) {
        const float z = standard_score(bank, frame, d);
        cell[d * GMM_BLOCK_FRAMES] = (Word){.halves = {nearest(z * gain), nearest((z * z - 1) * gain)}};
    }
}

int32_t gmm_score(const GmmBank *bank, const float *features, int32_t n_frames, float *scores, int32_t n_pdfs) {
    Block block = {.depth = bank->quantized ? bank->dim : 2 * bank->dim, .n_pdfs = n_pdfs};
    char *space = malloc((size_t)bank->sizes[bank->n_groups - 1] * MAX_TILE * sizeof(float) + 64);
    block.cells = calloc((size_t)block.depth * GMM_BLOCK_FRAMES, sizeof(Word));
    const int32_t allocated = space && block.cells;
    for (int32_t first = 0; allocated && first < n_frames; first += GMM_BLOCK_FRAMES) {
        block.densities = (float *)(space + (64 - (uintptr_t)space % 64));
        block.n_frames = n_frames - first < GMM_BLOCK_FRAMES ? n_frames - first : GMM_BLOCK_FRAMES;
        block.scores = scores + (size_t)first * n_pdfs;
        for (int32_t t = 0; t < block.n_frames; t++)
            prepare(bank, features + (size_t)(first + t) * bank->dim, &block, t);
        INSTRUCTION_SETS[bank->instructions].kernels[bank->quantized](bank, &block);
    }
    free(space);
    free(block.cells);
    return allocated;
}
