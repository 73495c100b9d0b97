/* Gives each word of a path its own units, and so its times. A word's output label sits wherever the graph could put
 * it, which is up to `delay` units before its end. */
#pragma once
#include "search/native/api.h"

static inline bool has_unit(const Backpointer *step) { return step->olabel <= FIRST_UNIT; }
static inline int32_t unit_of(const Backpointer *step) { return FIRST_UNIT - step->olabel; }
static inline bool has_span(const Backpointer *step) { return step->olabel >= 0 || step->olabel == GAP; }

static inline bool is_speech(const SearchGraph *graph, const Backpointer *step) {
    return has_unit(step) && !graph->is_silence[unit_of(step)];
}

/* Whether a word that still has `*owed` units to come ends before this step. If not, the step is counted. */
static inline bool is_past_word(const SearchGraph *graph, const Backpointer *step, int32_t *owed) {
    if (!has_unit(step))
        return step->olabel >= 0 && !graph->delay;
    *owed -= 1;
    return *owed < 0;
}

/* Return the end of the word that is labelled at path[labelled]: the first step that is not its own, or the last. */
static inline int32_t end_of_word(const SearchGraph *graph, const Backpointer *path, int32_t n, int32_t labelled) {
    int32_t end = labelled + 1, owed = graph->delay;
    while (end < n - 1 && !is_past_word(graph, path + end, &owed))
        end++;
    return end < n ? end : n - 1;
}

/* Return the span of the steps from `first` to `last` - 1, whose word is at path[labelled]. */
Span measure_span(const SearchGraph *graph, const Backpointer *path, int32_t first, int32_t labelled, int32_t last);
