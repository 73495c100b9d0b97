/* The records that tokens leave behind: a lattice, from which the best path is read. */
#include "search/native/tokens.h"

enum { MAX_SILENCE = 30 }; /* in pauses: silence with no word before it is cut too, so that memory stays flat */

bool grow_records(Search *search) {
    if (reserve(&search->records, &search->records_room, (int64_t)search->n_records + 2, sizeof *search->records))
        return true;
    return search->status = NO_MEMORY, false;
}

/* Keep `loser`'s path as another way to where `winner` is. */
void join(Search *search, Token *winner, const Token *loser) {
    if (search->n_records + 2 > search->records_room && !grow_records(search))
        return;
    Token other = *loser;
    record(search, winner, JOIN);
    record(search, &other, NO_MARK);
}

static void reach(Fate *fate, float slack) { fate->slack = slack < fate->slack ? slack : fate->slack; }

/* Drop the records that no live token's path uses, and the alternatives that cost more than the lattice beam. */
void collect_records(Search *search) {
    const int32_t n = search->n_records;
    if (!reserve(&search->fates, &search->fates_room, n, sizeof *search->fates)) {
        search->status = NO_MEMORY;
        return;
    }
    Record *records = search->records;
    Fate *fates = search->fates;
    for (int32_t r = 0; r < n; r++)
        fates[r].slack = INFINITY;
    for (int32_t i = 0; i < search->current.n; i++)
        fates[search->current.at[i].trace].slack = 0;
    for (int32_t r = n - 1; r > 0; r--) {
        float slack = fates[r].slack;
        if (slack == INFINITY)
            continue;
        reach(fates + records[r].previous, slack);
        if (records[r].mark != JOIN)
            continue;
        slack += (float)(records[r + 1].cost - records[r].cost);
        if (slack < search->options.lattice_beam)
            reach(fates + r + 1, slack), reach(fates + records[r + 1].previous, slack);
        else
            records[r].mark = NO_MARK;
    }

    int32_t kept = 0;
    for (int32_t r = 0; r < n; r++)
        if (fates[r].slack < INFINITY) {
            fates[r].place = kept;
            records[kept] = records[r];
            records[kept].previous = fates[records[kept].previous].place;
            kept++;
        }
    for (int32_t i = 0; i < search->current.n; i++)
        search->current.at[i].trace = fates[search->current.at[i].trace].place;
    search->n_records = kept;
    search->collect_at = kept < INT32_MAX / 4 ? 2 * kept + (1 << 15) : INT32_MAX;
}

/* Whether the best path has had a word, and then only pauses for `pause` frames. */
bool at_endpoint(const Search *search, int32_t pause) {
    int32_t quiet_from = search->frame;
    for (const Record *r = search->records + search->current.at->trace; r > search->records;
         r = search->records + r->previous) {
        if (r->mark > FIRST_UNIT)
            continue;
        if (!search->network.is_pause[FIRST_UNIT - r->mark])
            return search->frame - quiet_from >= pause;
        quiet_from = r->frame;
    }
    return search->frame >= MAX_SILENCE * (int64_t)pause;
}

/* Fill the outcome with the path that ends in record `last`, and return the number of its records up to `stable`. */
static int32_t read_path(Search *search, int32_t last, int32_t stable) {
    int32_t n = 1, n_stable = 1;
    for (int32_t r = last; r; r = search->records[r].previous)
        n++, n_stable += r <= stable;
    if (!reserve(&search->path, &search->path_room, n, sizeof *search->path) ||
        !reserve(&search->spans, &search->spans_room, n, sizeof *search->spans) ||
        !reserve(&search->words, &search->words_room, n, sizeof *search->words))
        return search->status = NO_MEMORY, 0;
    for (int32_t i = n - 1, r = last; i >= 0; i--, r = search->records[r].previous)
        search->path[i] = search->records[r];

    Outcome *outcome = &search->outcome;
    *outcome = (Outcome){.path = search->path, .spans = search->spans, .words = search->words, .n_path = n};
    outcome->frames = search->frame, outcome->cost = search->records[last].cost + search->floor;
    outcome->n_spans = split_words(&search->network, search->path, n, search->spans);
    for (int32_t i = 0; i < outcome->n_spans; i++) {
        int32_t word = search->words[i] = search->spans[i].word;
        if (word < 0 || (search->network.spelling && word == search->network.unknown_word))
            word = INT32_MAX;
        outcome->highest_word = word > outcome->highest_word ? word : outcome->highest_word;
    }
    return n_stable;
}

/* Return the last record on every live token's best path. */
static int32_t common_record(const Search *search) {
    int32_t common = search->current.at->trace;
    for (int32_t i = 1; i < search->current.n; i++) {
        const Token *token = search->current.at + i;
        for (int32_t r = token->cost < search->limit ? token->trace : common; r != common;)
            if (r > common)
                r = search->records[r].previous;
            else
                common = search->records[common].previous;
    }
    return common;
}

const Outcome *report_partial(Search *search) {
    Token token = search->current.at[0];
    record(search, &token, NO_MARK);
    int32_t n_stable = read_path(search, token.trace, common_record(search));
    Outcome *outcome = &search->outcome;
    while (outcome->n_stable < outcome->n_spans && outcome->spans[outcome->n_stable].last < n_stable)
        outcome->n_stable++;
    return search->status == NO_MEMORY ? NULL : outcome;
}

const Outcome *report_final(Search *search, Token token, bool complete) {
    record(search, &token, NO_MARK);
    search->current.at[0] = token, search->current.n = 1;
    if (search->options.lattice_beam > 0)
        collect_records(search);
    read_path(search, search->current.at->trace, 0);
    Outcome *outcome = &search->outcome;
    outcome->complete = complete, outcome->n_stable = outcome->n_spans;
    if (search->options.lattice_beam > 0)
        outcome->lattice = search->records, outcome->n_lattice = search->n_records;
    return search->status == NO_MEMORY ? NULL : outcome;
}
