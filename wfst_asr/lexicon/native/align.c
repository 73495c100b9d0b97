/* Aligns letters with phones by expectation-maximisation. Node (i, j) of an entry's lattice has used i letters and
 * j phones. Each path takes each letter once, so joint and conditional weights rank the paths alike. */
#include "common/hash.h"
#include "common/numbers.h"
#include "lexicon/native/api.h"

enum { SIDE = MAX_ALIGNED + 1 };

static const double ROUNDING = 1e-9;        /* which must not decide which "l" of "ll" is silent */
static const double LEAST_WEIGHT = 1e-290;  /* of an entry, so that its inverse is finite */
static const double LEAST_POSTERIOR = 1e-4; /* of a node whose arcs are worth counting */

typedef struct {
    const int32_t *letters, *phones;
    int n, m;
    int span;                   /* the most phones that a letter may take */
    double prior[MAX_SPAN + 1]; /* by number of phones: favours an even share, which settles what few examples cannot */
} Entry;

static Entry entry_at(const Entries *all, int32_t index) {
    const int32_t *letters = all->letters.offsets + index, *phones = all->phones.offsets + index;
    const int n = letters[1] - letters[0], m = phones[1] - phones[0];
    /* Two suffices for an alphabet; syllables and ideographs show themselves by having more phones than letters. */
    const int span = m <= n ? 2 : min_int(2 * m / n + 1, MAX_SPAN);
    Entry entry = {all->letters.values + *letters, all->phones.values + *phones, n, m, span, {0}};
    for (int k = 0; k <= span; k++) {
        const double excess = k - (double)m / n;
        entry.prior[k] = 1 / (1 + all->evenness * excess * excess);
    }
    return entry;
}

/* The nodes of row i that lie on a whole path. */
static int first_node(const Entry *e, int i) { return max_int(0, e->m - (e->n - i) * e->span); }
static int last_node(const Entry *e, int i) { return min_int(e->m, i * e->span); }

/* Set the table slots of the arcs that leave node (i, j), by their number of phones, and return how many there are. */
static inline int arcs_from(const Entries *all, const Entry *e, int i, int j, uint32_t *slots) {
    const int longest = min_int(e->span, e->m - j);
    uint64_t hash = hash_append(0, e->letters[i]);
    for (int k = 0;; k++) {
        slots[k] = (uint32_t)first_slot(hash, all->hash_bits);
        if (k == longest)
            return k + 1;
        hash = hash_append(hash, e->phones[j + k]);
    }
}

/* Fill in the weight from each node to the end: of all paths or, given `choices`, of the best, whose arcs it notes. */
static inline void weigh_backward(const Entries *all, const Entry *e, double rest[][SIDE], uint8_t choices[][SIDE]) {
    uint32_t slots[MAX_SPAN + 1];
    for (int i = 0; i <= e->n; i++)
        memset(rest[i], 0, (size_t)(e->m + 1) * sizeof(double));
    rest[e->n][e->m] = 1;
    for (int i = e->n - 1; i >= 0; i--)
        for (int j = first_node(e, i); j <= last_node(e, i); j++) {
            double total = 0;
            for (int k = 0, arcs = arcs_from(all, e, i, j, slots); k < arcs; k++) {
                const double weight = all->weights[slots[k]] * e->prior[k] * rest[i + 1][j + k];
                if (!choices) {
                    total += weight;
                } else if (weight > total * (1 + ROUNDING)) {
                    total = weight;
                    choices[i][j] = (uint8_t)k;
                }
            }
            rest[i][j] = total;
        }
}

void count_graphones(const Entries *all, int32_t first, int32_t end, float *counts) {
    double rest[SIDE][SIDE], reach[2][SIDE];
    uint32_t slots[MAX_SPAN + 1];
    for (int32_t index = first; index < end; index++) {
        const Entry e = entry_at(all, index);
        weigh_backward(all, &e, rest, NULL);
        if (rest[0][0] < LEAST_WEIGHT)
            continue;
        reach[0][0] = 1 / rest[0][0];
        for (int i = 0; i < e.n; i++) {
            double *here = reach[i % 2], *next = reach[(i + 1) % 2];
            memset(next, 0, (size_t)(e.m + 1) * sizeof(double));
            for (int j = first_node(&e, i); j <= last_node(&e, i); j++) {
                if (here[j] * rest[i][j] < LEAST_POSTERIOR)
                    continue;
                for (int k = 0, arcs = arcs_from(all, &e, i, j, slots); k < arcs; k++) {
                    const double weight = here[j] * all->weights[slots[k]] * e.prior[k];
                    next[j + k] += weight;
                    counts[slots[k]] += (float)(weight * rest[i + 1][j + k]);
                }
            }
        }
    }
}

void align_entries(const Entries *all, int32_t first, int32_t end, int32_t *spans, int64_t *keys) {
    double rest[SIDE][SIDE];
    uint8_t choices[SIDE][SIDE];
    for (int32_t index = first; index < end; index++) {
        const Entry e = entry_at(all, index);
        weigh_backward(all, &e, rest, choices);
        for (int i = 0, j = 0; i < e.n && rest[0][0] > 0; i++) {
            const int32_t at = all->letters.offsets[index] + i;
            uint64_t hash = 0;
            spans[at] = choices[i][j];
            for (int k = 0; k < spans[at]; k++)
                hash = hash_append(hash, e.phones[j + k]);
            j += spans[at];
            keys[at] = (int64_t)e.letters[i] << LETTER_SHIFT | (int64_t)(hash >> (64 - LETTER_SHIFT));
        }
    }
}
