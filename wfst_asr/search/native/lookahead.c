/* Estimates, for each column of an HMM, what the frames to come will cost a token that has just read it.
 *
 * The estimate is a Viterbi pass backwards over `look_ahead` frames, in which a column either stays or, at a price,
 * gives way to one of its successors. Costs are bytes, 255 to the beam, and LANES frames have their passes side by side
 * in one vector. A frame's pass sees only its own future, so the result does not depend on how the frames arrive. */
#include "search/native/lookahead.h"

#include "common/arrays.h"
#include "common/numbers.h"

enum {
    LANES = LOOK_AHEAD_LANES,
    WINDOW = LANES + MAX_LOOK_AHEAD, /* the frames that the lanes' passes read between them */
    FAN_OUT = 4,                     /* a triphone model's column has about seven successors, which is two fans */
    N_MINIMA = 8,                    /* kept side by side, or each column would wait for the one before */
};

/* A step to a successor is priced at this much of the log of the number of choices, in place of the graph's cost. On
 * librispeech-hmm's tuning set, the search finds about as cheap paths from 0.3 to 0.8, and dearer ones at 1.1. */
static const float CHOICE_WEIGHT = 0.55f;

typedef uint8_t ByteLanes[LANES];

/* Some of a column's successors; a fixed number, so that the loop has no branch. The column past the last is "any". */
typedef struct {
    uint16_t column, successors[FAN_OUT];
    uint8_t price;
} Fan;

struct LookAhead {
    size_t n_columns, n_fans;
    int32_t depth;
    float quantum;          /* the cost that a byte's 1 stands for */
    uint8_t *bytes, *spare; /* WINDOW for each column, and one more */
    Fan fans[];
};

INLINE uint8_t min_byte(uint8_t a, uint8_t b) { return a < b ? a : b; }
INLINE uint8_t saturating_add(uint8_t a, uint8_t b) { return (uint8_t)(a + min_byte(b, (uint8_t)~a)); }
INLINE uint8_t quantize(float cost, float per_nat) {
    return (uint8_t)(int32_t)min_float(cost * per_nat + 0.5f, UINT8_MAX);
}

static void add_fans(LookAhead *look_ahead, int32_t column, const int32_t *successors, int32_t n, float lm_weight) {
    const int32_t any = (int32_t)look_ahead->n_columns, n_choices = n ? n + 1 : any;
    const uint8_t price = quantize(CHOICE_WEIGHT * lm_weight * logf((float)n_choices), 1 / look_ahead->quantum);
    if (!n) {
        successors = &any;
        n = 1;
    }
    for (int32_t first = 0; first < n; first += FAN_OUT) {
        Fan *fan = look_ahead->fans + look_ahead->n_fans;
        look_ahead->n_fans++;
        fan->column = (uint16_t)column;
        fan->price = price;
        for (int32_t i = 0; i < FAN_OUT; i++)
            fan->successors[i] = (uint16_t)successors[first + i < n ? first + i : first];
    }
}

LookAhead *look_ahead_new(const SearchGraph *graph, const Options *options) {
    const int32_t n = graph->n_columns, *offsets = graph->successor_offsets;
    const size_t max_fans = (size_t)n + (size_t)offsets[n] / FAN_OUT, n_bytes = ((size_t)n + 1) * WINDOW;
    LookAhead *look_ahead = malloc(sizeof *look_ahead + max_fans * sizeof(Fan) + CACHE_LINE + 2 * n_bytes);
    if (!look_ahead)
        return NULL;
    uint8_t *bytes = align_to_cache_line(look_ahead->fans + max_fans);
    *look_ahead = (LookAhead){
        .n_columns = (size_t)n,
        .depth = options->look_ahead,
        .quantum = options->beam / UINT8_MAX,
        .bytes = bytes,
        .spare = bytes + n_bytes,
    };
    for (int32_t c = 0; c < n; c++)
        add_fans(look_ahead, c, graph->successors + offsets[c], offsets[c + 1] - offsets[c], options->lm_weight);
    return look_ahead;
}

INLINE void swap_bytes(LookAhead *look_ahead) {
    uint8_t *bytes = look_ahead->bytes;
    look_ahead->bytes = look_ahead->spare;
    look_ahead->spare = bytes;
}

INLINE void interleave(const uint8_t *restrict from, size_t half, uint8_t *restrict to) {
    for (size_t i = 0; i < half; i++) {
        to[2 * i] = from[i];
        to[2 * i + 1] = from[half + i];
    }
}

INLINE void deinterleave(const uint8_t *restrict from, size_t half, uint8_t *restrict to) {
    for (size_t i = 0; i < half; i++) {
        to[i] = from[2 * i];
        to[half + i] = from[2 * i + 1];
    }
}

/* Turn 2^k rows of `bytes` into columns, or back, by k perfect shuffles, which vectorise, unlike a plain transpose. */
INLINE void transpose(LookAhead *look_ahead, size_t n_rows, bool back) {
    const size_t half = n_rows * look_ahead->n_columns / 2;
    for (; n_rows > 1; n_rows /= 2) {
        if (back)
            deinterleave(look_ahead->bytes, half, look_ahead->spare);
        else
            interleave(look_ahead->bytes, half, look_ahead->spare);
        swap_bytes(look_ahead);
    }
}

/* Fill `bytes` with a window of each column's costs. Frames that have not come cost nothing. */
VECTORISED void quantize_window(LookAhead *look_ahead, const float *const *rows, size_t n_rows) {
    const size_t n = look_ahead->n_columns;
    const float per_nat = 1 / look_ahead->quantum;
    for (size_t row = 0; row < n_rows; row++) {
        const float *restrict costs = rows[row];
        uint8_t *restrict bytes = look_ahead->bytes + row * n;
        for (size_t c = 0; c < n; c++)
            bytes[c] = quantize(costs[c], per_nat);
    }
    memset(look_ahead->bytes + n_rows * n, 0, (WINDOW - n_rows) * n);
    transpose(look_ahead, WINDOW, false);
}

INLINE void pay_for_column(uint8_t *restrict ahead, uint8_t *restrict paid, uint8_t *restrict least,
                           const uint8_t *restrict least_before, const uint8_t *restrict cost) {
    for (int i = 0; i < LANES; i++) {
        paid[i] = saturating_add((uint8_t)(ahead[i] - least_before[i]), cost[i]);
        ahead[i] = paid[i];
        least[i] = min_byte(least[i], paid[i]);
    }
}

/* Add a frame's costs, and take off the least of the frame before, so that the sums stay small. That least is also what
 * the column "any" has paid. */
INLINE void pay_for_frame(size_t n, const uint8_t *costs, ByteLanes *ahead, ByteLanes *paid) {
    ByteLanes least[N_MINIMA];
    memset(least, UINT8_MAX, sizeof least);
    for (size_t c = 0; c < n; c++)
        pay_for_column(ahead[c], paid[c], least[c % N_MINIMA], paid[n], costs + c * WINDOW);
    for (int k = 1; k < N_MINIMA; k++)
        for (int i = 0; i < LANES; i++)
            least[0][i] = min_byte(least[0][i], least[k][i]);
    memcpy(paid[n], least[0], LANES);
}

INLINE void choose_successor(uint8_t *restrict ahead, uint8_t price, const uint8_t *restrict a,
                             const uint8_t *restrict b, const uint8_t *restrict c, const uint8_t *restrict d) {
    for (int i = 0; i < LANES; i++) {
        const uint8_t cheapest = min_byte(min_byte(a[i], b[i]), min_byte(c[i], d[i]));
        ahead[i] = min_byte(ahead[i], saturating_add(price, cheapest));
    }
}

/* Replace the window in `bytes` by a row of estimates for each lane. */
VECTORISED void run_backward_passes(LookAhead *look_ahead) {
    const size_t n = look_ahead->n_columns;
    ByteLanes *ahead = (ByteLanes *)look_ahead->spare, *paid = ahead + n;
    memset(ahead, 0, (2 * n + 1) * LANES);
    for (int32_t later = look_ahead->depth - 1; later >= 0; later--) {
        pay_for_frame(n, look_ahead->bytes + later, ahead, paid);
        for (const Fan *fan = look_ahead->fans, *end = fan + look_ahead->n_fans; fan < end; fan++) {
            const uint16_t *to = fan->successors;
            choose_successor(ahead[fan->column], fan->price, paid[to[0]], paid[to[1]], paid[to[2]], paid[to[3]]);
        }
    }
    swap_bytes(look_ahead);
    transpose(look_ahead, LANES, true);
}

void look_ahead_estimate(LookAhead *look_ahead, const float *const *rows, int32_t n_rows) {
    quantize_window(look_ahead, rows, (size_t)n_rows);
    run_backward_passes(look_ahead);
}

VECTORISED float add_estimates(const uint8_t *restrict estimates, float quantum, size_t n, const float *restrict costs,
                               float *restrict sums) {
    int32_t least = INT32_MAX;
    for (size_t c = 0; c < n; c++) {
        sums[c] = costs[c] + quantum * estimates[c];
        least = min_int(as_bits(sums[c]), least); /* none is negative, so their bits are in order */
    }
    return as_float(least);
}

float look_ahead_add(const LookAhead *look_ahead, int32_t lane, const float *costs, float *sums) {
    const size_t n = look_ahead->n_columns;
    return add_estimates(look_ahead->bytes + (size_t)lane * n, look_ahead->quantum, n, costs, sums);
}
