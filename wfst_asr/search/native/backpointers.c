/* The backpointers that tokens leave behind, which are a lattice: joining its paths, and collecting its garbage. */
#include "common/select.h"
#include "search/native/tokens.h"

enum { SMALL_SEARCH = 256 }; /* tokens; see join_paths */

/* A lattice may have JOINS_PER_FRAME on average, and SPARE_JOINS more. Speech needs a few a frame. Joins in the last
 * UNDECIDED_FRAMES are not counted: there is no telling yet which of them lead anywhere. */
enum { JOINS_PER_FRAME = 32, SPARE_JOINS = 20000, UNDECIDED_FRAMES = 16 };

/* Make room for two, which is what a join takes. */
bool grow_backpointers(Search *search) {
    const int64_t needed = (int64_t)search->n_backpointers + 2;
    return check_memory(search, RESERVE(search->backpointers, search->backpointers_capacity, needed));
}

/* Keep `loser`'s path as another way to where `winner` is. A token that loses to one with the same history is dropped,
 * and with it the alternatives that only it had. A new history prevents that, which costs a CTC search or a small one
 * nothing. A large HMM search would keep twenty times the backpointers, for no lower oracle error. */
void join_paths(Search *search, Token *winner, const Token *loser) {
    if (!grow_backpointers(search))
        return;
    Token other = *loser;
    add_backpointer(search, winner, JOIN);
    add_backpointer(search, &other, NO_OLABEL);
    if (is_ctc(&search->graph) || search->current.n <= SMALL_SEARCH)
        winner->history = (uint16_t)(mix((uint64_t)search->n_backpointers) >> 48);
}

/* Return the last backpointer on every token's best path. */
int32_t common_backpointer(const Search *search) {
    int32_t common = search->current.at->backpointer;
    for (int32_t i = 1; i < search->current.n; i++) {
        int32_t own = search->current.at[i].backpointer;
        while (own != common)
            if (own > common)
                own = search->backpointers[own].previous;
            else
                common = search->backpointers[common].previous;
    }
    return common;
}

/* The slots start at `last_tenured`, whose slot stands for all earlier backpointers too. */
INLINE GcSlot *gc_slot(GcSlot *slots, int32_t last_tenured, int32_t index) {
    return slots + max_int(index - last_tenured, 0);
}

INLINE void reach(GcSlot *slot, float slack) { slot->slack = min_float(slack, slot->slack); }

/* Find the backpointers that tokens' paths use, and cut the alternatives that exceed the lattice beam. Return the
 * number of joins that are left up to `last_frame`. */
static int32_t mark_reachable(Search *search, int32_t last_frame) {
    Backpointer *backpointers = search->backpointers;
    GcSlot *slots = search->gc_slots;
    const int32_t tenured = search->last_tenured;
    int32_t n_joins = 0;
    for (int32_t i = tenured; i < search->n_backpointers; i++)
        slots[i - tenured].slack = INFINITY;
    for (int32_t i = 0; i < search->current.n; i++)
        slots[search->current.at[i].backpointer - tenured].slack = 0;
    for (int32_t i = search->n_backpointers - 1; i > tenured; i--) {
        float slack = slots[i - tenured].slack;
        if (slack == INFINITY)
            continue;
        reach(gc_slot(slots, tenured, backpointers[i].previous), slack);
        if (backpointers[i].olabel != JOIN)
            continue;
        slack += (float)(backpointers[i + 1].cost - backpointers[i].cost);
        if (slack < search->options.lattice_beam) {
            reach(gc_slot(slots, tenured, i + 1), slack);
            reach(gc_slot(slots, tenured, backpointers[i + 1].previous), slack);
            n_joins += backpointers[i].frame <= last_frame;
        } else {
            backpointers[i].olabel = NO_OLABEL;
        }
    }
    return n_joins;
}

/* Return the slack of the second path into backpointer `index`: INFINITY unless that is a join that is still marked. */
static float join_slack(const Search *search, int32_t index) {
    return search->backpointers[index].olabel == JOIN ? search->gc_slots[index + 1 - search->last_tenured].slack
                                                      : INFINITY;
}

/* Cut all but the best JOINS_PER_FRAME among some marked backpointers. */
static void thin_frame(Search *search, int32_t first, int32_t end) {
    if (!check_memory(search, RESERVE(search->ranking, search->ranking_capacity, end - first)))
        return;
    int32_t n = 0;
    for (int32_t i = first; i < end; i++) {
        search->ranking[n] = join_slack(search, i);
        n += search->ranking[n] < INFINITY;
    }
    if (n <= JOINS_PER_FRAME)
        return;
    Selection best = select_least(search->ranking, n, JOINS_PER_FRAME);
    for (int32_t i = end - 1; i >= first; i--)
        if (search->backpointers[i].olabel == JOIN && !is_selected(&best, join_slack(search, i)))
            search->backpointers[i].olabel = NO_OLABEL;
}

static void thin_joins(Search *search, int32_t last_frame) {
    const Backpointer *backpointers = search->backpointers;
    int32_t first = search->last_tenured + 1;
    while (first < search->n_backpointers && backpointers[first].frame <= last_frame) {
        int32_t end = first + 1;
        while (end < search->n_backpointers && backpointers[end].frame == backpointers[first].frame)
            end++;
        thin_frame(search, first, end);
        first = end;
    }
}

/* Where scores say little, the lattice beam keeps all. The frames with most joins then get a narrower one. */
static void mark_within_limit(Search *search) {
    const int32_t last_frame = search->current.n > 1 ? search->frame - UNDECIDED_FRAMES : search->frame;
    const int64_t n_frames = max_int(last_frame - search->backpointers[search->last_tenured].frame, 0);
    if (mark_reachable(search, last_frame) > JOINS_PER_FRAME * n_frames + SPARE_JOINS) {
        thin_joins(search, last_frame);
        mark_reachable(search, last_frame);
    }
}

static int32_t new_index_of(const Search *search, int32_t index) {
    return index > search->last_tenured ? search->gc_slots[index - search->last_tenured].new_index : index;
}

void drop_unreachable(Search *search) {
    const int32_t tenured = search->last_tenured, n = search->n_backpointers;
    if (!check_memory(search, RESERVE(search->gc_slots, search->gc_slots_capacity, n - tenured)))
        return;
    mark_within_limit(search);
    int32_t n_kept = tenured + 1;
    for (int32_t i = tenured + 1; i < n; i++)
        if (search->gc_slots[i - tenured].slack < INFINITY) {
            search->gc_slots[i - tenured].new_index = n_kept;
            Backpointer *kept = search->backpointers + n_kept;
            *kept = search->backpointers[i];
            kept->previous = new_index_of(search, kept->previous);
            n_kept++;
        }
    for (int32_t i = 0; i < search->current.n; i++)
        search->current.at[i].backpointer = new_index_of(search, search->current.at[i].backpointer);
    search->path_start = new_index_of(search, search->path_start);
    search->n_backpointers = n_kept;
}

/* What all tokens have long had behind them is tenured, so that this takes no longer as a stream goes on. */
void collect_garbage(Search *search) {
    drop_unreachable(search);
    if (search->n_backpointers - search->last_tenured > GC_INTERVAL) {
        const int32_t common = common_backpointer(search);
        search->last_tenured = common - (search->backpointers[common].olabel == JOIN); /* a join's pair stays whole */
    }
    const int64_t next = 2 * (int64_t)search->n_backpointers - search->last_tenured + GC_INTERVAL;
    search->collect_at = next < INT32_MAX ? (int32_t)next : INT32_MAX;
}
