/* Arrays that grow, and arrays that start on a cache line. */
#pragma once
#include <stdbool.h>
#include <stdlib.h>

#include "common/compiler.h"

/* Make room for `needed` items in `array`, which has room for `capacity`, an int64_t. False, with both as they were,
 * means that memory ran out or that an int32_t could not index so many. It evaluates its arguments twice. */
#define RESERVE(array, capacity, needed) \
    ((needed) <= (capacity) || grow_array(&(array), &(capacity), (needed), sizeof *(array)))

bool grow_array(void *address_of_array, int64_t *capacity, int64_t needed, size_t item_size);

/* Return the first cache line that starts in `memory`, which must have CACHE_LINE bytes to spare. */
static inline void *align_to_cache_line(void *memory) {
    return (char *)memory + (0 - (uintptr_t)memory) % CACHE_LINE;
}
