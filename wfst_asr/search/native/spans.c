/* Gives each word of a path its own units, and so its times. A word's mark sits wherever the graph could put it, which
 * is up to `delay` units before its end. */
#include "search/native/search.h"

static bool is_unit(const Record *record) { return record->mark <= FIRST_UNIT; }

/* Return the end of the records of the word marked at `mark`: the first unit that is not its own, or the path's last. */
static int32_t end_of(const Network *network, const Record *path, int32_t n, int32_t mark) {
    int32_t end = mark + 1;
    for (int32_t owed = network->delay; end < n - 1 && !(is_unit(path + end) && owed-- == 0);)
        end++;
    return end < n ? end : n - 1;
}

static Span measure(const Network *network, const Record *path, int32_t first, int32_t mark, int32_t last) {
    Span span = {.word = path[mark].mark, .first = first, .last = last, .start = -1, .end = path[last].frame};
    bool sounding = false;
    for (int32_t i = first; i < last; i++) {
        span.graph += path[i].graph;
        if (!is_unit(path + i))
            continue;
        bool pause = network->is_pause[FIRST_UNIT - path[i].mark];
        if (!pause && span.start < 0)
            span.start = path[i].frame;
        if (!pause || sounding)
            span.end = pause ? path[i].frame : path[last].frame;
        sounding = !pause;
    }
    if (span.start < 0) /* a silent word, or a graph that marks no units */
        span.start = path[first].frame;
    span.acoustic = (float)(path[last - 1].cost - path[first - 1].cost) - span.graph;
    return span;
}

int32_t split_words(const Network *network, const Record *path, int32_t n, Span *spans) {
    int32_t n_spans = 0, first = 1;
    for (int32_t mark = 1; mark < n - 1; mark++)
        if (path[mark].mark >= 0 || path[mark].mark == GAP) {
            int32_t last = end_of(network, path, n, mark);
            spans[n_spans++] = measure(network, path, first, mark, last);
            first = last;
        }
    return n_spans;
}
