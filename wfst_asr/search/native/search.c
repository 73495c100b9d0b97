/* The loop over frames, and its pruning. */
#include <string.h>

#include "search/native/tokens.h"

enum { SLOTS_PER_TOKEN = 4, BINS = 128, UNCROWDED = 500, FEW_FRAMES = 4, WORK_BETWEEN_SIGNALS = 1 << 23 };

bool grow_tokens(Search *search) {
    Tokens *next = &search->next;
    int64_t room = next->room;
    if (!reserve(&next->at, &room, room + 1, sizeof *next->at))
        return search->status = NO_MEMORY, false;
    if ((uint64_t)room * SLOTS_PER_TOKEN > UINT64_MAX >> search->shift) {
        int shift = search->shift;
        while ((uint64_t)room * SLOTS_PER_TOKEN > UINT64_MAX >> shift)
            shift--;
        uint32_t *table = shift >= 32 ? calloc((size_t)1 << (64 - shift), sizeof *table) : NULL;
        if (!table)
            return search->status = NO_MEMORY, false;
        free(search->table);
        search->table = table, search->shift = shift;
        for (int32_t i = 0; i < next->n; i++) {
            uint32_t slot = home_of(search, next->at + i);
            while (table[slot])
                slot = slot_after(search, slot);
            table[slot] = search->serial + (uint32_t)i;
        }
    }
    next->room = room;
    return true;
}

void tighten(Search *search, int32_t index, float outlook) {
    float cutoff = cutoff_from(search, search->next.at[index].state, outlook, search->cutoff);
    if (cutoff < search->cutoff)
        search->cutoff = cutoff, search->next_best = index;
}

static void open_frame(Search *search) {
    if (RARELY(search->serial > INT32_MAX)) {
        memset(search->table, 0, ((size_t)1 << (64 - search->shift)) * sizeof *search->table);
        search->serial = 1;
    }
    search->next.n = 0, search->cutoff = INFINITY, search->next_best = -1;
}

/* Return the cost below which about `max_active` tokens lie. */
static float crowded_limit(const Search *search, float best) {
    int32_t counts[BINS] = {0}, bin = 0;
    float width = 0;
    for (int32_t i = 0; i < search->current.n; i++)
        if (search->current.at[i].cost < search->limit && search->current.at[i].cost - best > width)
            width = search->current.at[i].cost - best;
    for (int32_t i = 0; i < search->current.n; i++) {
        float position = (search->current.at[i].cost - best) / width * (BINS - 1);
        if (!(position > BINS - 1))
            counts[position > 0 ? (int32_t)position : 0]++;
    }
    for (int32_t kept = 0; bin < BINS && (kept += counts[bin]) <= search->options.max_active;)
        bin++;
    return bin == BINS || width == 0 ? search->limit : best + width * (float)(bin ? bin : 1) / (BINS - 1);
}

/* Make the next frame current, with its best token first: that one sets a tight cutoff for the others. */
static void close_frame(Search *search) {
    Tokens spare = search->current;
    search->serial += (uint32_t)search->next.n;
    search->current = search->next, search->next = spare;
    Token *tokens = search->current.at, *found = tokens + (search->next_best < 0 ? 0 : search->next_best), best = *found;
    *found = tokens[0], tokens[0] = best;
    search->limit = search->cutoff, search->beam = search->options.beam;
    if (search->current.n > UNCROWDED)
        search->beam *= powf((float)UNCROWDED / (float)search->current.n, search->options.narrowing);
    if (RARELY(search->current.n > search->options.max_active)) {
        search->limit = crowded_limit(search, best.cost);
        search->beam = fminf(search->beam, 1.05f * (search->limit - best.cost));
    }
    if (RARELY(fabsf(best.cost) > 256)) { /* keep the floats small, and so exact */
        for (int32_t i = 0; i < search->current.n; i++)
            tokens[i].cost -= best.cost;
        search->base += best.cost, search->limit -= best.cost;
    }
}

static void step(Search *search) {
    open_frame(search);
    if (search->network.blank >= 0)
        ctc_step(search);
    else
        hmm_step(search);
    if (search->next.n)
        close_frame(search);
    else
        search->stuck = true;
    if (RARELY(search->n_records > search->collect_at))
        collect_records(search);
}

static bool take_ctc_row(Search *search, int32_t pause) {
    list_labels(search, search->options.label_share * search->options.beam);
    bool only_blank = search->n_labels == 1;
    if (!only_blank)
        note_close_call(search);
    if (only_blank && search->resting) /* no token can move */
        search->base += search->labels->cost;
    else
        step(search);
    search->resting = only_blank, search->floor -= search->top, search->frame++;
    return pause && at_endpoint(search, pause);
}

/* Search the queued HMM frames, but for the last `kept`. Return true if `pause` ends the utterance first. */
static bool drain(Search *search, int32_t kept, int32_t pause) {
    while (search->queue.n > kept) {
        step(search), search->frame++;
        if (pause && at_endpoint(search, pause))
            return search->goes_on = true;
    }
    return false;
}

int search_advance(Search *search, const void *scores, bool half, int32_t *frame, int32_t end, int32_t pause) {
    const int32_t n_columns = search->network.n_columns, kept = search->options.look_ahead;
    const size_t row_size = (size_t)n_columns * (half ? sizeof(uint16_t) : sizeof(float));
    for (int64_t work = 0; *frame < end && search->status == OK; work += n_columns / 16 + 1) {
        if (work > WORK_BETWEEN_SIGNALS)
            return PAUSED;
        read_row(search, (const char *)scores + (size_t)*frame * row_size, half);
        bool is_first = !search->frame && !search->queue.n;
        if (RARELY(is_first && search->status == OK && are_probabilities(search->row, n_columns)))
            search->status = PROBABILITIES;
        if (search->status != OK)
            break;
        ++*frame;
        if (search->network.blank >= 0 ? take_ctc_row(search, pause) : queue_row(search) && drain(search, kept, pause))
            return ENDPOINT;
        work += (int64_t)search->current.n * (1 + search->n_labels);
    }
    /* Looking ahead costs as much for one frame as for many, so a stream of single frames is searched a few at a time. */
    const int32_t waiting = kept && search->queue.n > kept ? (search->queue.n - kept) % FEW_FRAMES : 0;
    return search->status == OK && drain(search, kept + waiting, pause) ? ENDPOINT : search->status;
}

void search_begin(Search *search, const Request *request) {
    const SearchGraph *network = &search->network;
    search->request = request ? *request : (Request){0};
    search->status = OK, search->frame = search->n_records = search->collect_at = 0;
    search->old = search->settled = search->heard_until = search->n_margins = 0;
    search->base = search->floor = 0;
    if (!search->goes_on)
        clear_queue(&search->queue);
    search->goes_on = false;
    search->resting = search->stuck = false;
    search->beam = search->options.beam;
    Token token = {.state = &network->cells[network->start].state, .lm = network->lm ? network->lm->start : 0};
    record(search, &token, NO_OLABEL);
    search->collect_at = 1 << 15;
    open_frame(search);
    (network->blank >= 0 ? ctc_start : hmm_start)(search, token);
    if (!search->next.n) /* the graph accepts nothing */
        search->next.at[search->next.n++] = token;
    close_frame(search);
}

const Outcome *search_partial(Search *search) { return report_partial(search); }

const Outcome *search_finish(Search *search) {
    const SearchGraph *network = &search->network;
    if (network->blank >= 0 && network->separator >= 0) { /* the end of the utterance ends its last word */
        search->labels[0] = (Label){network->n_columns, 0}, search->labels[1] = (Label){network->blank, 0};
        search->n_labels = 2, search->beam = INFINITY;
        step(search);
    }
    if (!search->goes_on)
        drain(search, 0, 0);
    Token best = search->current.at[0];
    bool complete = false;
    for (int32_t i = 0; i < search->current.n; i++) {
        Token token = search->current.at[i];
        if (!end_utterance(search, &token))
            continue;
        if (!complete || token.cost < best.cost) {
            Token loser = best;
            best = token, token = loser;
        }
        if (complete && token.history != best.history && token.cost - best.cost < search->options.lattice_beam)
            join(search, &best, &token);
        complete = true;
    }
    return report_final(search, best, complete && !search->stuck);
}

Search *search_new(const SearchGraph *network, const Options *options) {
    Search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    search->network = *network, search->options = *options;
    search->shift = 63, search->serial = 1;
    search->widened = malloc((size_t)network->n_columns * sizeof *search->widened);
    search->labels = malloc(((size_t)network->n_columns + 2) * sizeof *search->labels);
    bool allocated = search->widened && search->labels && queue_init(&search->queue, network, options) &&
                     grow_records(search) && grow_tokens(search);
    search->current = search->next, search->next = (Tokens){0};
    return allocated && grow_tokens(search) ? search : (search_free(search), NULL);
}

void search_free(Search *search) {
    if (!search)
        return;
    free(search->current.at), free(search->next.at), free(search->table), free(search->labels);
    free(search->widened), free(search->queue.costs), free(search->queue.outlook);
    free(search->stays.at), free(search->moves.at), free(search->untried.at);
    free(search->records), free(search->path), free(search->fates), free(search->spans), free(search->words);
    free(search->margins), free(search);
}
