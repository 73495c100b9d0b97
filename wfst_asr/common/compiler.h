/* What the C asks of the compiler and the processor. */
#pragma once
#include <stdint.h> /* which defines __GLIBC__ */

enum {
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 16, /* items; about as many loads as a core can wait for at once */
};

/* INLINE compiles a function anew into each caller, for that caller's constants and instruction set. */
#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define INLINE static __forceinline
#define RARELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#endif

/* A function that is also compiled for AVX2, and chosen on loading. It is static because clang 14 gives such a function
 * a symbol that other files cannot find (LLVM issue 61219). */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
#define VECTORISED static __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED static
#endif
