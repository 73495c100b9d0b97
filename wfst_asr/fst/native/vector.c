/* A `vector` FST has no index, so only a walk through it finds its states. */
#include <string.h>

#include "fst/native/api.h"

enum { STATE_SIZE = 12, ARC_SIZE = 16 }; /* a float and an int64; two labels, a weight and a target */

int32_t read_states(Body *body, int32_t n, float *finals, int32_t *counts) {
    for (int32_t i = 0; i < n; i++) {
        const char *state = body->bytes + body->position;
        int64_t count, room = body->size - body->position - STATE_SIZE;
        if (room < 0)
            return i;
        memcpy(finals + i, state, sizeof *finals);
        memcpy(&count, state + sizeof *finals, sizeof count);
        if (count < 0 || count > room / ARC_SIZE || count > INT32_MAX)
            return i;
        memcpy(body->arcs, state + STATE_SIZE, (size_t)count * ARC_SIZE);
        counts[i] = (int32_t)count;
        body->arcs += count * ARC_SIZE;
        body->position += STATE_SIZE + count * ARC_SIZE;
    }
    return n;
}
