/* Numbers pairs of integers, such as a history and a word. */
#include "common/hash.h"
#include "lm/native/api.h"

static uint64_t home(int32_t left, int32_t right, int32_t bits) {
    const uint64_t hash = hash_pair(left, right);
    return first_slot(mix(hash ^ hash >> 32), bits);
}

int32_t lm_number_pairs(int32_t *slots, int32_t slot_bits, int32_t *pairs, int32_t size, int64_t n, const int32_t *left,
                        const int32_t *right, int32_t *ids) {
    for (int64_t i = 0; i < n; i++) {
        if (i + PREFETCH_DISTANCE < n)
            PREFETCH(slots + home(left[i + PREFETCH_DISTANCE], right[i + PREFETCH_DISTANCE], slot_bits));
        uint64_t at = home(left[i], right[i], slot_bits);
        int64_t id = slots[at];
        while (id >= 0 && (pairs[2 * id] != left[i] || pairs[2 * id + 1] != right[i])) {
            at = next_slot(at, slot_bits);
            id = slots[at];
        }
        if (id < 0) {
            id = size++;
            slots[at] = (int32_t)id;
            pairs[2 * id] = left[i];
            pairs[2 * id + 1] = right[i];
        }
        ids[i] = (int32_t)id;
    }
    return size;
}
