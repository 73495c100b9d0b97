/* Splits a path into its words. */
#include "search/native/spans.h"

Span measure_span(const SearchGraph *graph, const Backpointer *path, int32_t first, int32_t labelled, int32_t last) {
    Span span = {.word = path[labelled].olabel, .first = first, .last = last, .start = -1, .end = path[last].frame};
    bool was_speech = false;
    for (int32_t i = first; i < last; i++) {
        span.graph += path[i].graph;
        if (!has_unit(path + i))
            continue;
        const bool speech = is_speech(graph, path + i);
        if (speech && span.start < 0)
            span.start = path[i].frame;
        if (speech || was_speech)
            span.end = speech ? path[last].frame : path[i].frame;
        was_speech = speech;
    }
    if (span.start < 0) /* a silent word, or a graph that labels no units */
        span.start = path[first].frame;
    span.acoustic = (float)(path[last - 1].cost - path[first - 1].cost) - span.graph;
    return span;
}

int32_t split_words(const SearchGraph *graph, const Backpointer *path, int32_t n, Span *spans) {
    int32_t n_spans = 0, first = 1;
    for (int32_t i = 1; i < n - 1; i++)
        if (has_span(path + i)) {
            const int32_t last = end_of_word(graph, path, n, i);
            spans[n_spans++] = measure_span(graph, path, first, i, last);
            first = last;
        }
    return n_spans;
}
