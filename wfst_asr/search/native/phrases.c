/* An Aho-Corasick automaton over words, which pays for bias phrases as they are spoken. */
#include "search/native/search.h"

typedef struct {
    int32_t parent, word;
    int32_t shorter; /* the longest end of this prefix that is itself one */
    float earned;    /* by the phrases that end here */
    float advanced;  /* on the best phrase that may go on from here */
    bool goes_on;
} Prefix;

struct Phrases {
    Prefix *prefixes; /* shortest first, from the empty one */
    int32_t *table;   /* prefixes, hashed by parent and word */
    int shift;
};

/* Return where the prefix that extends `parent` by `word` is in the table, or would be. */
static int32_t *slot_of(const Phrases *phrases, int32_t parent, int32_t word) {
    uint64_t slot = mix((uint64_t)parent << 32 | (uint32_t)word) >> phrases->shift;
    for (;; slot = (slot + 1) & UINT64_MAX >> phrases->shift) {
        const Prefix *prefix = phrases->prefixes + phrases->table[slot];
        if (!phrases->table[slot] || (prefix->parent == parent && prefix->word == word))
            return phrases->table + slot;
    }
}

static int32_t step(const Phrases *phrases, int32_t state, int32_t word) {
    for (;; state = phrases->prefixes[state].shorter) {
        int32_t next = *slot_of(phrases, state, word);
        if (next || !state)
            return next;
    }
}

float phrases_advance(const Phrases *phrases, int32_t *state, int32_t word) {
    const Prefix *prefixes = phrases->prefixes;
    int32_t next = step(phrases, *state, word);
    float bonus = prefixes[next].earned - prefixes[*state].advanced;
    while (next && !prefixes[next].goes_on) /* so that hypotheses merge again as soon as a phrase is over */
        next = prefixes[next].shorter;
    *state = next;
    return bonus + prefixes[next].advanced;
}

/* How far one phrase has been added. */
typedef struct {
    int32_t position, end, prefix;
    float sum;
} Cursor;

/* Add the phrases a word at a time, so that a prefix comes after every shorter one. Return the number of prefixes. */
static int32_t add_prefixes(Phrases *phrases, Cursor *cursors, int32_t n, const int32_t *words, const float *shares) {
    int32_t n_prefixes = 1;
    for (int32_t left; n; n = left) {
        left = 0;
        for (int32_t i = 0; i < n; i++) {
            Cursor cursor = cursors[i];
            if (cursor.position == cursor.end)
                continue;
            int32_t parent = cursor.prefix, word = words[cursor.position], *slot = slot_of(phrases, parent, word);
            if (!*slot) {
                int32_t shorter = parent ? step(phrases, phrases->prefixes[parent].shorter, word) : 0;
                phrases->prefixes[*slot = n_prefixes++] = (Prefix){.parent = parent, .word = word, .shorter = shorter};
            }
            Prefix *prefix = phrases->prefixes + (cursor.prefix = *slot);
            cursor.sum += shares[cursor.position++];
            if (cursor.position < cursor.end) {
                prefix->goes_on = true, prefix->advanced = fmaxf(prefix->advanced, cursor.sum);
                cursors[left++] = cursor;
            } else { /* a phrase that is listed twice counts once, with its last weight */
                prefix->earned = cursor.sum;
            }
        }
    }
    return n_prefixes;
}

Phrases *phrases_new(int32_t n, const int32_t *words, const int32_t *offsets, const float *shares) {
    Phrases *phrases = calloc(1, sizeof *phrases);
    Cursor *cursors = calloc((size_t)n + 1, sizeof *cursors);
    int bits = 4;
    while ((int64_t)1 << bits < 3 * (int64_t)offsets[n])
        bits++;
    if (phrases) {
        phrases->prefixes = calloc((size_t)offsets[n] + 1, sizeof *phrases->prefixes);
        phrases->table = calloc((size_t)1 << bits, sizeof *phrases->table);
        phrases->shift = 64 - bits;
    }
    if (!phrases || !cursors || !phrases->prefixes || !phrases->table)
        return phrases_free(phrases), free(cursors), NULL;

    for (int32_t i = 0; i < n; i++)
        cursors[i] = (Cursor){.position = offsets[i], .end = offsets[i + 1]};
    for (int32_t i = 1, end = add_prefixes(phrases, cursors, n, words, shares); i < end; i++) {
        Prefix *prefix = phrases->prefixes + i, *shorter = phrases->prefixes + prefix->shorter;
        prefix->earned += shorter->earned, prefix->advanced = fmaxf(prefix->advanced, shorter->advanced);
    }
    free(cursors);
    return phrases;
}

void phrases_free(Phrases *phrases) {
    if (phrases)
        free(phrases->prefixes), free(phrases->table), free(phrases);
}
