#include "common/arrays.h"

#include <string.h>

enum { LEAST_GROWTH = 64 }; /* so that a short array is not moved again and again */

bool grow_array(void *address_of_array, int64_t *capacity, int64_t needed, size_t item_size) {
    if (needed >= INT32_MAX)
        return false;
    const int64_t larger = needed + needed / 2 + LEAST_GROWTH;
    void *items;
    memcpy(&items, address_of_array, sizeof items); /* which points to another type than void */
    items = realloc(items, (size_t)larger * item_size);
    if (!items)
        return false;
    memcpy(address_of_array, &items, sizeof items);
    *capacity = larger;
    return true;
}
