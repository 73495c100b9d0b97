/* Fibonacci hashing, for open tables of 2^bits slots. A hash's high bits are its good ones. */
#pragma once
#include "common/compiler.h"

INLINE uint64_t mix(uint64_t key) { return key * 0x9E3779B97F4A7C15u; } /* 2^64 over the golden ratio */

INLINE uint64_t hash_pair(int32_t a, int32_t b) { return mix((uint64_t)(uint32_t)a << 32 | (uint32_t)b); }

/* Extend the hash of a sequence, which starts at 0. */
INLINE uint64_t hash_append(uint64_t hash, int32_t symbol) { return mix((hash ^ hash >> 29) + (uint32_t)symbol + 1); }

INLINE uint64_t first_slot(uint64_t hash, int bits) { return hash >> (64 - bits); }
INLINE uint64_t next_slot(uint64_t slot, int bits) { return (slot + 1) & (((uint64_t)1 << bits) - 1); }

/* Return the bits, at least 1, of the smallest table with this many slots. */
static inline int table_bits(uint64_t n_slots) {
    int bits = 1;
    while ((uint64_t)1 << bits < n_slots)
        bits++;
    return bits;
}
