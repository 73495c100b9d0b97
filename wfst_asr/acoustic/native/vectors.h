/* The vector types and loops that the kernels' templates are written in. `Floats` starts as the portable register. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SPLAT(Type, x) ((x) - (Type){0})

#ifdef __GNUC__
#define EACH(i, n) _Pragma("GCC unroll 32") for (size_t i = 0; i < n; i++)
#define TO_FLOATS(x) __builtin_convertvector(x, Floats)
#define REGISTERS(bits) \
    typedef float Floats##bits __attribute__((vector_size(bits / 8), may_alias)); \
    typedef int32_t Ints##bits __attribute__((vector_size(bits / 8), may_alias));
REGISTERS(128)
#define Floats Floats128
#else /* without vector types, a register is one number */
#define EACH(i, n) for (size_t i = 0; i < n; i++)
#define TO_FLOATS(x) ((float)(x))
#define Floats float
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define X86
#include <immintrin.h>
REGISTERS(256)
REGISTERS(512)
#endif
