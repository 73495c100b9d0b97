/* Gives each word of a path its own units, and so its times. A word's olabel sits wherever the graph could put it, which
 * is up to `delay` units before its end. */
#pragma once
#include "search/native/api.h"

static inline bool is_unit(const Backpointer *record) { return record->olabel <= FIRST_UNIT; }

static inline bool is_sound(const SearchGraph *network, const Backpointer *record) {
    return is_unit(record) && !network->is_silence[FIRST_UNIT - record->olabel];
}

/* Whether a word that still has `*owed` units to come ends before this record. If not, the record is counted. */
static inline bool ends_word(const SearchGraph *network, const Backpointer *record, int32_t *owed) {
    return is_unit(record) ? (*owed)-- == 0 : record->olabel >= 0 && !network->delay;
}

/* Return the end of the records of the word marked at `olabel`: the first that is not its own, or the path's last. */
static inline int32_t end_of(const SearchGraph *network, const Backpointer *path, int32_t n, int32_t olabel) {
    int32_t end = olabel + 1;
    for (int32_t owed = network->delay; end < n - 1 && !ends_word(network, path + end, &owed);)
        end++;
    return end < n ? end : n - 1;
}

static inline Span measure(const SearchGraph *network, const Backpointer *path, int32_t first, int32_t olabel, int32_t last) {
    Span span = {.word = path[olabel].olabel, .first = first, .last = last, .start = -1, .end = path[last].frame};
    bool sounding = false;
    for (int32_t i = first; i < last; i++) {
        span.graph += path[i].graph;
        if (!is_unit(path + i))
            continue;
        bool sound = is_sound(network, path + i);
        if (sound && span.start < 0)
            span.start = path[i].frame;
        if (sound || sounding)
            span.end = sound ? path[last].frame : path[i].frame;
        sounding = sound;
    }
    if (span.start < 0) /* a silent word, or a graph that marks no units */
        span.start = path[first].frame;
    span.acoustic = (float)(path[last - 1].cost - path[first - 1].cost) - span.graph;
    return span;
}
