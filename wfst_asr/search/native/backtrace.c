/* Reads the best path from the backpointers, into the search's Outcome. */
#include "search/native/spans.h"
#include "search/native/tokens.h"

static void list_words(Search *search) {
    Outcome *outcome = &search->outcome;
    outcome->n_spans = split_words(&search->graph, search->path, outcome->n_path, search->spans);
    for (int32_t i = 0; i < outcome->n_spans; i++) {
        const int32_t word = search->spans[i].word;
        const bool has_no_text = word < 0 || (search->graph.spelling && word == search->graph.unknown_word);
        search->words[i] = word;
        outcome->highest_word = has_no_text ? INT32_MAX : max_int(word, outcome->highest_word);
    }
}

/* Fill the outcome with the path from backpointer `first` to `last`. Return the number of its steps up to `stable`. */
static int32_t read_path(Search *search, int32_t first, int32_t last, int32_t stable) {
    int32_t n = 1, n_stable = 1;
    for (int32_t i = last; i != first; i = search->backpointers[i].previous) {
        n++;
        n_stable += i <= stable;
    }
    const bool allocated = RESERVE(search->path, search->path_capacity, n) &&
                           RESERVE(search->spans, search->spans_capacity, n) &&
                           RESERVE(search->words, search->words_capacity, n);
    if (!check_memory(search, allocated))
        return 0;
    for (int32_t step = n - 1, i = last; step >= 0; step--) {
        search->path[step] = search->backpointers[i];
        i = search->backpointers[i].previous;
    }
    search->outcome = (Outcome){
        .path = search->path,
        .spans = search->spans,
        .words = search->words,
        .n_path = n,
        .frames = search->frame + search->n_flat,
        .cost = search->backpointers[last].cost + search->score_offset,
    };
    list_words(search);
    return n_stable;
}

const Outcome *search_partial(Search *search) {
    Token token = search->current.at[0];
    add_backpointer(search, &token, NO_OLABEL); /* for its cost so far, and taken back below */
    const int32_t n_stable = read_path(search, search->path_start, token.backpointer, common_backpointer(search));
    search->n_backpointers--;
    Outcome *outcome = &search->outcome;
    while (outcome->n_stable < outcome->n_spans && outcome->spans[outcome->n_stable].last < n_stable)
        outcome->n_stable++;
    return search->status == NO_MEMORY ? NULL : outcome;
}

bool search_settle(Search *search, int32_t n_spans) {
    const int32_t last = search->spans[n_spans - 1].last;
    int32_t n_labelled = 0;
    for (int32_t i = 1; i < last; i++)
        n_labelled += has_span(search->path + i);
    if (n_labelled != n_spans)
        return false;
    search->path_start = search->path[last].previous;
    return true;
}

const Outcome *final_outcome(Search *search, Token token, bool complete) {
    const bool keeps_lattice = search->options.lattice_beam > 0;
    add_backpointer(search, &token, NO_OLABEL);
    search->current.at[0] = token;
    search->current.n = 1;
    search->last_tenured = 0;
    search->path_start = 0;
    if (keeps_lattice)
        drop_unreachable(search);
    read_path(search, 0, search->current.at->backpointer, 0);
    Outcome *outcome = &search->outcome;
    outcome->complete = complete;
    outcome->n_stable = outcome->n_spans;
    outcome->margins = search->margins;
    outcome->n_margins = search->n_margins;
    if (keeps_lattice) {
        outcome->lattice = search->backpointers;
        outcome->n_lattice = search->n_backpointers;
    }
    return search->status == NO_MEMORY ? NULL : outcome;
}
