#include "lm/native/advance.h"
#include "lm/native/api.h"

enum { AHEAD = 16 };

static uint64_t home(int32_t left, int32_t right, int32_t bits) {
    const uint64_t hash = ((uint64_t)(uint32_t)left << 32 | (uint32_t)right) * 0x9E3779B97F4A7C15u;
    return (hash ^ hash >> 32) * 0x9E3779B97F4A7C15u >> (64 - bits);
}

int32_t lm_number_pairs(int32_t *slots, int32_t slot_bits, int32_t *pairs, int32_t size, int64_t n, const int32_t *left,
                        const int32_t *right, int32_t *ids) {
    const uint64_t last = ((uint64_t)1 << slot_bits) - 1;
    for (int64_t i = 0; i < n; i++) {
        if (i + AHEAD < n)
            LM_PREFETCH(slots + home(left[i + AHEAD], right[i + AHEAD], slot_bits));
        uint64_t at = home(left[i], right[i], slot_bits);
        int64_t id;
        while ((id = slots[at]) >= 0 && (pairs[2 * id] != left[i] || pairs[2 * id + 1] != right[i]))
            at = (at + 1) & last;
        if (id < 0) {
            id = slots[at] = size++;
            pairs[2 * id] = left[i];
            pairs[2 * id + 1] = right[i];
        }
        ids[i] = (int32_t)id;
    }
    return size;
}
