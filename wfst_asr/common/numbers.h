/* Small steps on integers, and on the bits of floats. */
#pragma once
#include <math.h>
#include <string.h>

#include "common/compiler.h"

INLINE int32_t min_int(int32_t a, int32_t b) { return a < b ? a : b; }
INLINE int32_t max_int(int32_t a, int32_t b) { return a > b ? a : b; }

/* One instruction each, where fminf is a call. They return `b` if either is NaN. */
INLINE float min_float(float a, float b) { return a < b ? a : b; }
INLINE float max_float(float a, float b) { return a > b ? a : b; }
INLINE double min_double(double a, double b) { return a < b ? a : b; }
INLINE double max_double(double a, double b) { return a > b ? a : b; }

INLINE float as_float(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE int32_t as_bits(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Return the position of the lowest bit that is set. One must be. */
INLINE int lowest_bit(uint32_t bits) {
#if defined(__GNUC__)
    return __builtin_ctz(bits);
#else
    return (int)log2f((float)(bits & (0u - bits)));
#endif
}
