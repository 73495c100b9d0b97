/* Estimates, for each column of an HMM, what the frames to come will cost a token that has just read it.
 *
 * The estimate is a Viterbi pass backwards over `look_ahead` frames, in which a column either stays or, at a price, gives
 * way to one of its successors. Costs are bytes, 255 to the beam, and LANES frames have their passes side by side in one
 * vector. A frame's pass sees only its own future, so the result does not depend on how the frames arrive. */
#include "search/native/outlook.h"

#include "search/native/machine.h"

enum { MOST = UINT8_MAX, WINDOW = LANES + MAX_LOOK_AHEAD, FAN = 4, STRANDS = 8, CACHE_LINE = 64 };

/* A step to a successor is priced at this much of the log of the number of choices, in place of the graph's cost. */
static const float CHOICE_WEIGHT = 0.55f;

typedef uint8_t Lanes[LANES];

/* Some of a column's successors; a fixed number, so that the loop has no branch. The column past the last is "any". */
typedef struct {
    uint16_t column, successors[FAN];
    uint8_t price;
} Fan;

struct Outlook {
    size_t n_columns, n_fans;
    int32_t depth;
    float unit;
    uint8_t *bytes, *spare; /* WINDOW for each column, and one more */
    Fan fans[];
};

INLINE uint8_t lesser(uint8_t a, uint8_t b) { return a < b ? a : b; }
INLINE uint8_t capped_sum(uint8_t a, uint8_t b) { return (uint8_t)(a + lesser(b, (uint8_t)~a)); }

INLINE uint8_t in_units(float cost, float per_unit) {
    float units = cost * per_unit + 0.5f;
    return (uint8_t)(int32_t)(units < MOST ? units : MOST);
}

static void add_fans(Outlook *outlook, int32_t column, const int32_t *successors, int32_t n, float lm_weight) {
    const int32_t any = (int32_t)outlook->n_columns;
    const uint8_t price = in_units(CHOICE_WEIGHT * lm_weight * logf((float)(n ? n + 1 : any)), 1 / outlook->unit);
    if (!n)
        successors = &any, n = 1;
    for (int32_t first = 0; first < n; first += FAN) {
        Fan *fan = outlook->fans + outlook->n_fans++;
        fan->column = (uint16_t)column, fan->price = price;
        for (int32_t i = 0; i < FAN; i++)
            fan->successors[i] = (uint16_t)successors[first + i < n ? first + i : first];
    }
}

Outlook *outlook_new(const SearchGraph *network, const Options *options) {
    const int32_t n = network->n_columns, *offsets = network->successor_offsets;
    const size_t most_fans = (size_t)n + (size_t)offsets[n] / FAN, n_bytes = ((size_t)n + 1) * WINDOW;
    Outlook *outlook = malloc(sizeof *outlook + most_fans * sizeof(Fan) + CACHE_LINE + 2 * n_bytes);
    if (!outlook)
        return NULL;
    uint8_t *bytes = (uint8_t *)(outlook->fans + most_fans);
    bytes += -(uintptr_t)bytes % CACHE_LINE;
    *outlook = (Outlook){(size_t)n, 0, options->look_ahead, options->beam / MOST, bytes, bytes + n_bytes};
    for (int32_t c = 0; c < n; c++)
        add_fans(outlook, c, network->successors + offsets[c], offsets[c + 1] - offsets[c], options->lm_weight);
    return outlook;
}

INLINE void swap_bytes(Outlook *outlook) {
    uint8_t *bytes = outlook->bytes;
    outlook->bytes = outlook->spare, outlook->spare = bytes;
}

/* Turn 2^k rows of `bytes` into columns, or back, by k perfect shuffles, which vectorise as a plain transpose does not. */
INLINE void transpose(Outlook *outlook, size_t n_rows, bool back) {
    const size_t half = n_rows * outlook->n_columns / 2;
    for (; n_rows > 1; n_rows /= 2, swap_bytes(outlook)) {
        const uint8_t *restrict from = outlook->bytes;
        uint8_t *restrict to = outlook->spare;
        if (back)
            for (size_t i = 0; i < half; i++)
                to[i] = from[2 * i], to[half + i] = from[2 * i + 1];
        else
            for (size_t i = 0; i < half; i++)
                to[2 * i] = from[i], to[2 * i + 1] = from[half + i];
    }
}

/* Fill `bytes` with a window of each column's costs. Frames that have not come cost nothing. */
INLINE void list_costs(Outlook *outlook, const float *const *rows, size_t n_rows) {
    const size_t n = outlook->n_columns;
    const float per_unit = 1 / outlook->unit;
    for (size_t row = 0; row < n_rows; row++) {
        const float *restrict costs = rows[row];
        uint8_t *restrict bytes = outlook->bytes + row * n;
        for (size_t c = 0; c < n; c++)
            bytes[c] = in_units(costs[c], per_unit);
    }
    memset(outlook->bytes + n_rows * n, 0, (WINDOW - n_rows) * n);
    transpose(outlook, WINDOW, false);
}

INLINE void pay(uint8_t *restrict ahead, uint8_t *restrict paid, uint8_t *restrict least, const uint8_t *restrict before,
                const uint8_t *restrict cost) {
    for (int i = 0; i < LANES; i++) {
        ahead[i] = paid[i] = capped_sum((uint8_t)(ahead[i] - before[i]), cost[i]);
        least[i] = lesser(least[i], paid[i]);
    }
}

/* Add a frame's costs, and take off the least of the frame before, so that the sums stay small. */
INLINE void pay_for_frame(size_t n, const uint8_t *costs, Lanes *ahead, Lanes *paid) {
    Lanes least[STRANDS]; /* several, or each column would wait for the last */
    memset(least, MOST, sizeof least);
    for (size_t c = 0; c < n; c++)
        pay(ahead[c], paid[c], least[c % STRANDS], paid[n], costs + c * WINDOW);
    for (int strand = 1; strand < STRANDS; strand++)
        for (int i = 0; i < LANES; i++)
            least[0][i] = lesser(least[0][i], least[strand][i]);
    memcpy(paid[n], least[0], LANES);
}

INLINE void choose(uint8_t *restrict ahead, uint8_t price, const uint8_t *restrict a, const uint8_t *restrict b,
                   const uint8_t *restrict c, const uint8_t *restrict d) {
    for (int i = 0; i < LANES; i++)
        ahead[i] = lesser(ahead[i], capped_sum(price, lesser(lesser(a[i], b[i]), lesser(c[i], d[i]))));
}

VECTORISED void estimate_outlook(Outlook *outlook, const float *const *rows, int32_t n_rows) {
    const size_t n = outlook->n_columns;
    list_costs(outlook, rows, (size_t)n_rows);
    Lanes *ahead = memset(outlook->spare, 0, (2 * n + 1) * LANES), *paid = ahead + n;
    for (int32_t later = outlook->depth; later--;) {
        pay_for_frame(n, outlook->bytes + later, ahead, paid);
        for (const Fan *fan = outlook->fans, *end = fan + outlook->n_fans; fan < end; fan++) {
            const uint16_t *to = fan->successors;
            choose(ahead[fan->column], fan->price, paid[to[0]], paid[to[1]], paid[to[2]], paid[to[3]]);
        }
    }
    swap_bytes(outlook);
    transpose(outlook, LANES, true);
}

VECTORISED float add_outlook(const Outlook *outlook, int32_t lane, const float *restrict costs, float *restrict sums) {
    const uint8_t *restrict ahead = outlook->bytes + (size_t)lane * outlook->n_columns;
    const float unit = outlook->unit;
    int32_t least = INT32_MAX;
    for (size_t c = 0, n = outlook->n_columns; c < n; c++) {
        sums[c] = costs[c] + unit * ahead[c];
        least = as_bits(sums[c]) < least ? as_bits(sums[c]) : least; /* none is negative, so their bits are in order */
    }
    return as_float(least);
}
