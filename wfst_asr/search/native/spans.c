/* Splits a path into its words. */
#include "search/native/spans.h"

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
