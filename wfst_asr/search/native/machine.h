/* What the search asks of the compiler and the processor. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define INLINE static __forceinline
#define RARELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#endif

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

INLINE float as_float(int32_t bits) {
    float value;
    return memcpy(&value, &bits, sizeof value), value;
}

INLINE int32_t as_bits(float value) {
    int32_t bits;
    return memcpy(&bits, &value, sizeof bits), bits;
}

INLINE int lowest_bit(uint32_t bits) {
#if defined(__GNUC__)
    return __builtin_ctz(bits);
#else
    return (int)log2f((float)(bits & (0u - bits)));
#endif
}
