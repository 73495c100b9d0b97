/* One kernel for each instruction set and kind of cell. */
#include "acoustic/native/affine.h"

#include "acoustic/native/api.h"
#include "acoustic/native/vectors.h"
#include "common/compiler.h"

enum { WEIGHTS_AHEAD = 4096 }; /* bytes; a network's weights do not fit in a core's own caches */

#define TARGET
#define ROWS 4

#define KERNEL portable_floats
#define Cell float
#define Cells Floats
#define DOT(sum, a, b) (sum + a * b)
#include "acoustic/native/affine_kernel.h"

#ifdef X86
typedef int32_t __attribute__((may_alias)) Pair;

#undef TARGET
#undef Floats
#define TARGET __attribute__((target("avx2,fma")))
#define Floats Floats256

#define KERNEL avx2_floats
#define Cell float
#define Cells Floats
#define DOT(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#include "acoustic/native/affine_kernel.h"

#define KERNEL avx2_integers
#define Cell Pair
#define Cells Ints256
#define DOT(sum, a, b) (Ints256) _mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b))
#include "acoustic/native/affine_kernel.h"

#undef TARGET
#undef Floats
#undef ROWS
#define TARGET __attribute__((target("avx512f,avx512bw,fma")))
#define Floats Floats512
#define ROWS 8

#define KERNEL avx512_floats
#define Cell float
#define Cells Floats
#define DOT(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#include "acoustic/native/affine_kernel.h"

#define KERNEL avx512_integers
#define Cell Pair
#define Cells Ints512
#define DOT(sum, a, b) (Ints512) _mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)a, (__m512i)b))
#include "acoustic/native/affine_kernel.h"

#undef TARGET
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni,fma")))
#define KERNEL vnni_integers
#define Cell Pair
#define Cells Ints512
#define DOT(sum, a, b) (Ints512) _mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#include "acoustic/native/affine_kernel.h"
#endif

static void (*const KERNELS[][2])(const Tile *, const float *) = {
    [GMM_PORTABLE] = {portable_floats, NULL},
#ifdef X86
    [GMM_AVX2] = {avx2_floats, avx2_integers},
    [GMM_AVX512] = {avx512_floats, avx512_integers},
    [GMM_AVX512_VNNI] = {avx512_floats, vnni_integers},
#endif
};

void multiply_tile(const Tile *tile, const float *weights, int32_t instructions, int32_t quantized) {
    KERNELS[instructions][quantized](tile, weights);
}
