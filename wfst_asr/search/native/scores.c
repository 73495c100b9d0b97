/* Reads a frame's scores. The loops are written for the compiler to vectorise. */
#include "search/native/search.h"

enum { BLOCK = 32 }; /* columns, for the bits of a mask */

/* In speech, a row's best score is far above its median: by 3.8 nats at least in the CTC tuning sets, noisy ones too,
 * and by 14 for a GMM. An HMM's scores may have been scaled down tenfold. A few columns may well tie in speech. */
static const float FLAT_RANGE = 1, HMM_FLAT_RANGE = 0.25f;
enum { FLAT_COLUMNS = 16 };

/* IEEE 754. A float16 has 13 bits less of mantissa than a float32, and an exponent whose bias is 15 and not 127. */
enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7C00,
    HALF_LEAST_NORMAL = 0x400,
    MANTISSA_GAP = 13,
    BIAS_GAP = (127 - 15) << 23,
};

INLINE float widen(uint16_t half) {
    const int32_t size = half & (HALF_SIGN - 1);
    int32_t bits = (size << MANTISSA_GAP) + BIAS_GAP;
    bits = size >= HALF_INFINITY ? bits + BIAS_GAP : bits; /* the highest exponent stays the highest */
    bits = size < HALF_LEAST_NORMAL ? as_bits((float)size * 0x1p-24f) : bits;
    return as_float(bits | (half & HALF_SIGN ? INT32_MIN : 0));
}

VECTORISED void widen_row(const uint16_t *restrict halves, int32_t n, float *restrict floats) {
    for (int32_t i = 0; i < n; i++)
        floats[i] = widen(halves[i]);
}

/* Return NaN if any score is. Unlike floats, their bits vectorise under `max`: the positive ones are in order as signed
 * integers, and the negative ones in reverse order as unsigned. */
VECTORISED float highest_score(const float *row, int32_t n) {
    int32_t highest_signed = INT32_MIN;
    uint32_t lowest = UINT32_MAX, highest = 0;
    for (int32_t i = 0; i < n; i++) {
        const uint32_t bits = (uint32_t)as_bits(row[i]);
        highest_signed = max_int(as_bits(row[i]), highest_signed);
        lowest = bits < lowest ? bits : lowest;
        highest = bits > highest ? bits : highest;
    }
    if (highest > (uint32_t)as_bits(-INFINITY))
        return NAN;
    return as_float(highest_signed >= 0 ? highest_signed : (int32_t)lowest);
}

void read_row(Search *search, const void *scores, bool half) {
    if (half)
        widen_row(scores, search->graph.n_columns, search->widened);
    search->row = half ? search->widened : scores;
    search->best_score = highest_score(search->row, search->graph.n_columns);
    if (RARELY(!(fabsf(search->best_score) < INFINITY)))
        search->status = NOT_A_NUMBER;
}

static int by_cost(const void *left, const void *right) {
    const Label *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return a->column - b->column;
}

INLINE void sort_labels(Label *labels, int32_t n) {
    if (n > BLOCK) {
        qsort(labels, (size_t)n, sizeof *labels, by_cost);
        return;
    }
    for (int32_t i = 1; i < n; i++) {
        const Label label = labels[i];
        int32_t j = i;
        for (; j && labels[j - 1].cost > label.cost; j--)
            labels[j] = labels[j - 1];
        labels[j] = label;
    }
}

INLINE uint32_t mask_above(const float *scores, int32_t n, float threshold) {
    uint32_t mask = 0;
    for (int32_t i = 0; i < n; i++)
        mask |= (uint32_t)(scores[i] > threshold) << i;
    return mask;
}

/* List the columns within `beam` of the row's best, but for the blank, and return how many. */
VECTORISED int32_t list_columns(const Search *search, float beam, Label *labels) {
    const int32_t blank = search->graph.blank, n_columns = search->graph.n_columns;
    const float *row = search->row, best_score = search->best_score, threshold = best_score - beam;
    int32_t n = 0;
    for (int32_t first = 0; first < n_columns; first += BLOCK) {
        uint32_t mask = first + BLOCK <= n_columns ? mask_above(row + first, BLOCK, threshold)
                                                   : mask_above(row + first, n_columns - first, threshold);
        for (; mask; mask &= mask - 1) {
            const int32_t column = first + lowest_bit(mask);
            labels[n] = (Label){column, best_score - row[column]};
            n += column != blank;
        }
    }
    return n;
}

VECTORISED int32_t count_from(const float *row, int32_t n, float threshold) {
    int32_t count = 0;
    for (int32_t i = 0; i < n; i++)
        count += row[i] >= threshold;
    return count;
}

/* A flat row has half of its columns, and at least FLAT_COLUMNS, near its best; or more than two, all equal. */
bool is_flat(const Search *search) {
    const int32_t n = search->graph.n_columns;
    const float range = is_ctc(&search->graph) ? FLAT_RANGE : HMM_FLAT_RANGE;
    const int32_t n_near = count_from(search->row, n, search->best_score - range);
    return n_near >= max_int(n / 2, FLAT_COLUMNS) ||
           (n_near == n && n > 2 && count_from(search->row, n, search->best_score) == n);
}

/* The blank is always listed, so that a token can wait out a frame that the graph has no use for. In a flat frame it is
 * the only label, and as good as any. */
bool list_labels(Search *search, float beam) {
    const int32_t blank = search->graph.blank;
    Label *labels = search->labels;
    labels[0] = (Label){blank, search->best_score - search->row[blank] + search->options.blank_penalty};
    int32_t n = list_columns(search, beam, labels + 1);
    const bool may_be_flat = n + 1 >= search->graph.n_columns / 2 || beam <= FLAT_RANGE;
    const bool flat = RARELY(may_be_flat) && is_flat(search);
    if (flat) {
        labels[0].cost = search->options.blank_penalty;
        n = 0;
    }
    if (RARELY(n >= LABELS_PER_TOKEN))
        n = prune_labels(search, labels + 1, n);
    search->n_labels = 1 + n;
    sort_labels(labels, search->n_labels);
    return flat;
}

bool are_probabilities(const float *row, int32_t n) {
    float sum = 0;
    for (int32_t i = 0; i < n; i++) {
        if (row[i] < 0)
            return false;
        sum += row[i];
    }
    return fabsf(sum - 1) < 0.01f; /* which allows for float16's rounding */
}
