/* Reads a frame's scores. The loops are written for the compiler to vectorise. */
#include "search/native/search.h"

enum { BLOCK = 32, FLOAT_INFINITY = 0x7F800000 };

/* Map floats' bits to integers in the same order, and back. Unlike floats, integers vectorise under `max`. */
INLINE int32_t ordered(int32_t bits) { return bits ^ (bits < 0 ? INT32_MAX : 0); }

INLINE float widen(uint16_t half) {
    int32_t size = half & 0x7FFF, bits = (size << 13) + (112 << 23);
    bits = size >= 0x7C00 ? bits + (112 << 23) : bits;
    bits = size < 0x400 ? as_bits((float)size * 0x1p-24f) : bits;
    return as_float(bits | (half & 0x8000 ? INT32_MIN : 0));
}

VECTORISED void read_row(Search *search, const void *scores, bool half) {
    const int32_t n = search->network.n_columns;
    const float *row = scores;
    if (half) {
        const uint16_t *restrict halves = scores;
        float *restrict wide = search->widened;
        for (int32_t i = 0; i < n; i++)
            wide[i] = widen(halves[i]);
        row = wide;
    }
    int32_t highest = INT32_MIN;
    for (int32_t i = 0; i < n; i++) {
        int32_t bits = as_bits(row[i]), key = (bits & INT32_MAX) > FLOAT_INFINITY ? INT32_MAX : ordered(bits);
        highest = key > highest ? key : highest;
    }
    search->row = row, search->top = as_float(ordered(highest));
    if (RARELY(!(fabsf(search->top) < INFINITY)))
        search->status = NOT_A_NUMBER;
}

static int by_cost(const void *left, const void *right) {
    const Label *a = left, *b = right;
    return a->cost != b->cost ? (a->cost < b->cost ? -1 : 1) : a->column - b->column;
}

INLINE void sort_labels(Label *labels, int32_t n) {
    if (n > BLOCK) {
        qsort(labels, (size_t)n, sizeof *labels, by_cost);
        return;
    }
    for (int32_t i = 1; i < n; i++) {
        Label label = labels[i];
        int32_t j = i;
        for (; j && labels[j - 1].cost > label.cost; j--)
            labels[j] = labels[j - 1];
        labels[j] = label;
    }
}

/* The blank is always listed, so that a token can wait out a frame that the graph has no use for. */
VECTORISED void list_labels(Search *search, float beam) {
    const int32_t blank = search->network.blank, n_columns = search->network.n_columns;
    const float *row = search->row, top = search->top, least = top - beam;
    Label *labels = search->labels;
    int32_t n = 0;
    labels[n++] = (Label){blank, top - row[blank] + search->options.blank_penalty};
    for (int32_t first = 0; first < n_columns; first += BLOCK) {
        uint32_t live = 0;
        if (first + BLOCK <= n_columns)
            for (int32_t i = 0; i < BLOCK; i++)
                live |= (uint32_t)(row[first + i] > least) << i;
        else
            for (int32_t i = 0; i < n_columns - first; i++)
                live |= (uint32_t)(row[first + i] > least) << i;
        for (; live; live &= live - 1) {
            int32_t column = first + lowest_bit(live);
            labels[n] = (Label){column, top - row[column]};
            n += column != blank;
        }
    }
    sort_labels(labels, search->n_labels = n);
}

bool are_probabilities(const float *row, int32_t n) {
    float sum = 0;
    for (int32_t i = 0; i < n; i++) {
        if (row[i] < 0)
            return false;
        sum += row[i];
    }
    return fabsf(sum - 1) < 0.01f;
}
