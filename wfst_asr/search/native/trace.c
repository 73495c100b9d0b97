/* The records that tokens leave behind: a lattice, from which the best path is read. */
#include "search/native/tokens.h"

enum { FEW_RECORDS = 1 << 15, FEW_TOKENS = 256 };

/* Both are in pauses, and keep a stream's memory flat. Silence with no word before it is cut at the first length. Past
 * the second, the longer an utterance is, the shorter the silence that ends it. */
enum { MAX_SILENCE = 30, LONG_UTTERANCE = 200 };

bool grow_records(Search *search) {
    if (reserve(&search->records, &search->records_room, (int64_t)search->n_records + 2, sizeof *search->records))
        return true;
    return search->status = NO_MEMORY, false;
}

/* Keep `loser`'s path as another way to where `winner` is. A token that loses to one with the same history is dropped,
 * and with it the alternatives that only it had. A new history prevents that, which costs a CTC search or a small one
 * nothing. A large HMM search would keep twenty times the records, for no lower oracle error. */
void join(Search *search, Token *winner, const Token *loser) {
    if (search->n_records + 2 > search->records_room && !grow_records(search))
        return;
    Token other = *loser;
    record(search, winner, JOIN);
    record(search, &other, NO_OLABEL);
    if (search->network.blank >= 0 || search->current.n <= FEW_TOKENS)
        winner->history = (uint16_t)(mix((uint64_t)search->n_records) >> 48);
}

static int32_t later(int32_t a, int32_t b) { return a > b ? a : b; }

static void reach(Fate *fate, float slack) { fate->slack = slack < fate->slack ? slack : fate->slack; }

/* Return the last record on every token's best path. */
static int32_t common_record(const Search *search) {
    int32_t common = search->current.at->trace;
    for (int32_t i = 1; i < search->current.n; i++)
        for (int32_t r = search->current.at[i].trace; r != common;)
            if (r > common)
                r = search->records[r].previous;
            else
                common = search->records[common].previous;
    return common;
}

/* After record `old`, find those that tokens' paths use, and cut the alternatives that exceed the lattice beam. */
static void find_live(Search *search, int32_t old) {
    Backpointer *records = search->records;
    Fate *fates = search->fates; /* from `old` on; the first stands for all earlier records too */
    for (int32_t r = old; r < search->n_records; r++)
        fates[r - old].slack = INFINITY;
    for (int32_t i = 0; i < search->current.n; i++)
        fates[search->current.at[i].trace - old].slack = 0;
    for (int32_t r = search->n_records - 1; r > old; r--) {
        float slack = fates[r - old].slack;
        if (slack == INFINITY)
            continue;
        reach(fates + later(records[r].previous - old, 0), slack);
        if (records[r].olabel != JOIN)
            continue;
        slack += (float)(records[r + 1].cost - records[r].cost);
        if (slack < search->options.lattice_beam)
            reach(fates + (r + 1 - old), slack), reach(fates + later(records[r + 1].previous - old, 0), slack);
        else
            records[r].olabel = NO_OLABEL;
    }
}

static int32_t moved(const Search *search, int32_t r) { return r > search->old ? search->fates[r - search->old].place : r; }

static void drop_dead(Search *search) {
    const int32_t old = search->old, n = search->n_records;
    if (!reserve(&search->fates, &search->fates_room, n - old, sizeof *search->fates)) {
        search->status = NO_MEMORY;
        return;
    }
    find_live(search, old);
    int32_t kept = old + 1;
    for (int32_t r = kept; r < n; r++)
        if (search->fates[r - old].slack < INFINITY) {
            search->fates[r - old].place = kept;
            Backpointer *record = search->records + kept++;
            *record = search->records[r], record->previous = moved(search, record->previous);
        }
    for (int32_t i = 0; i < search->current.n; i++)
        search->current.at[i].trace = moved(search, search->current.at[i].trace);
    search->settled = moved(search, search->settled), search->n_records = kept;
}

/* Records that all tokens have long had behind them are left alone, so that this takes no longer as a stream goes on. */
void collect_records(Search *search) {
    drop_dead(search);
    if (search->n_records - search->old > FEW_RECORDS) {
        int32_t common = common_record(search);
        search->old = common + (search->records[common].olabel == JOIN ? -1 : 0);
    }
    int64_t next = 2 * (int64_t)search->n_records - search->old + FEW_RECORDS;
    search->collect_at = next < INT32_MAX ? (int32_t)next : INT32_MAX;
}

void note_close_call(Search *search) {
    float closeness = MAX_MARGIN - (search->labels[1].cost - search->labels[0].cost);
    if (!(closeness > 0))
        return;
    if (reserve(&search->margins, &search->calls_room, (int64_t)search->n_margins + 1, sizeof *search->margins))
        search->margins[search->n_margins++] = (FrameMargin){search->frame, closeness};
    else
        search->status = NO_MEMORY;
}

/* Return the frame after the last sound, or 0. A CTC model is asked itself, as a grammar's path has only blanks for
 * speech that it cannot follow. */
static int32_t quiet_from(Search *search) {
    const uint8_t *is_silence = search->network.is_silence;
    if (search->network.blank >= 0) {
        if (!search->resting && !is_silence[search->labels->column])
            search->heard_until = search->frame;
        return search->heard_until;
    }
    int32_t frame = search->frame;
    for (int32_t r = search->current.at->trace; r; r = search->records[r].previous) {
        const Backpointer *record = search->records + r;
        if (record->olabel <= FIRST_UNIT && !is_silence[FIRST_UNIT - record->olabel])
            return frame;
        frame = record->olabel <= FIRST_UNIT ? record->frame : frame;
    }
    return 0;
}

bool at_endpoint(Search *search, int32_t pause) {
    int64_t from = quiet_from(search), quiet = search->frame - from;
    if (!from)
        return quiet >= MAX_SILENCE * (int64_t)pause;
    return quiet >= pause || (double)quiet * search->frame >= LONG_UTTERANCE * (double)pause * pause;
}

/* Fill the outcome with the path from record `first` to `last`, and return the number of its records up to `stable`. */
static int32_t read_path(Search *search, int32_t first, int32_t last, int32_t stable) {
    int32_t n = 1, n_stable = 1;
    for (int32_t r = last; r != first; r = search->records[r].previous)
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

const Outcome *report_partial(Search *search) {
    Token token = search->current.at[0];
    record(search, &token, NO_OLABEL);
    int32_t n_stable = read_path(search, search->settled, token.trace, common_record(search));
    search->n_records--;
    Outcome *outcome = &search->outcome;
    while (outcome->n_stable < outcome->n_spans && outcome->spans[outcome->n_stable].last < n_stable)
        outcome->n_stable++;
    return search->status == NO_MEMORY ? NULL : outcome;
}

bool search_settle(Search *search, int32_t n_spans) {
    int32_t last = search->spans[n_spans - 1].last;
    for (int32_t i = 1; i < last; i++)
        n_spans -= search->path[i].olabel >= 0 || search->path[i].olabel == GAP;
    if (!n_spans)
        search->settled = search->path[last].previous;
    return !n_spans;
}

const Outcome *report_final(Search *search, Token token, bool complete) {
    record(search, &token, NO_OLABEL);
    search->current.at[0] = token, search->current.n = 1;
    search->old = search->settled = 0;
    if (search->options.lattice_beam > 0)
        drop_dead(search);
    read_path(search, 0, search->current.at->trace, 0);
    Outcome *outcome = &search->outcome;
    outcome->complete = complete, outcome->n_stable = outcome->n_spans;
    outcome->margins = search->margins, outcome->n_margins = search->n_margins;
    if (search->options.lattice_beam > 0)
        outcome->lattice = search->records, outcome->n_lattice = search->n_records;
    return search->status == NO_MEMORY ? NULL : outcome;
}
