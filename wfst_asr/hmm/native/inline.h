#pragma once

/* Compiled anew into each caller, for that caller's constants and instruction set. */
#if defined(_MSC_VER)
#define SPECIALISED static __forceinline
#else
#define SPECIALISED static inline __attribute__((always_inline))
#endif
