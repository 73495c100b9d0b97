/* Splits a path into its words. */
#include "search/native/spans.h"

int32_t split_words(const SearchGraph *network, const Backpointer *path, int32_t n, Span *spans) {
    int32_t n_spans = 0, first = 1;
    for (int32_t olabel = 1; olabel < n - 1; olabel++)
        if (path[olabel].olabel >= 0 || path[olabel].olabel == GAP) {
            int32_t last = end_of(network, path, n, olabel);
            spans[n_spans++] = measure(network, path, first, olabel, last);
            first = last;
        }
    return n_spans;
}
