/* Replaces the phones of a graph by their HMMs in context, sharing the states that sound the same.
 *
 * A state of the result is a set of items: the phone arcs that a token in it may still be taking. They all come from
 * one state of the phone graph, so the subset construction always ends, and never merges across a word boundary. */
#include "common/arrays.h"
#include "common/hash.h"
#include "graph/native/api.h"
#include "graph/native/arcs.h"

enum { BETWEEN = -1, END = -1, FIRST_TABLE_SIZE = 4096 };

typedef struct {
    int32_t state;   /* in the phone graph, past the arc; or END */
    int32_t hmm;     /* the HMM state, or BETWEEN phones */
    int32_t context; /* once this HMM ends */
    float cost;      /* above the set's cheapest */
} Item;

typedef struct {
    uint32_t hash;
    int32_t node; /* plus one */
} NodeSlot;

struct Expansion {
    Hmms hmms;
    const Cell *phones;
    Item *items, *scratch;
    int32_t *firsts; /* node n has the items firsts[n] to firsts[n + 1] - 1 */
    int32_t *offsets, *stack;
    NodeSlot *table;
    Cell *cells;
    int64_t items_capacity, scratch_capacity, firsts_capacity, offsets_capacity, stack_capacity, cells_capacity;
    int32_t n_nodes, depth, n_cells;
    uint32_t mask;
    bool failed;
};

static bool grow_table(Expansion *e) {
    uint32_t mask = 2 * e->mask + 1;
    NodeSlot *table = calloc((size_t)mask + 1, sizeof *table);
    if (!table)
        return false;
    for (uint32_t i = 0; e->table && i <= e->mask; i++) {
        if (!e->table[i].node)
            continue;
        uint32_t slot = e->table[i].hash & mask;
        while (table[slot].node)
            slot = (slot + 1) & mask;
        table[slot] = e->table[i];
    }
    free(e->table);
    e->table = table;
    e->mask = mask;
    return true;
}

/* Make room for a node of `n` items, in a table that stays a quarter empty. */
static bool reserve_node(Expansion *e, int32_t n) {
    const int32_t node = e->n_nodes;
    return ((uint32_t)node <= e->mask - e->mask / 4 || grow_table(e)) &&
           RESERVE(e->items, e->items_capacity, (int64_t)e->firsts[node] + n) &&
           RESERVE(e->firsts, e->firsts_capacity, node + 2) && RESERVE(e->offsets, e->offsets_capacity, node + 1) &&
           RESERVE(e->stack, e->stack_capacity, e->depth + 1);
}

static uint32_t hash_items(const Item *items, int32_t n) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < n; i++) {
        hash = hash_pair(items[i].hmm, items[i].state ^ (int32_t)(hash >> 32));
        hash = hash_append(hash, items[i].context);
    }
    return (uint32_t)(hash >> 32);
}

/* Return the node that is this set, queueing it if it is new. */
static int32_t node_of(Expansion *e, const Item *items, int32_t n) {
    if (!reserve_node(e, n)) {
        e->failed = true;
        return 0;
    }
    const int32_t node = e->n_nodes, first = e->firsts[node];
    const uint32_t hash = hash_items(items, n);
    uint32_t slot = hash & e->mask;
    for (; e->table[slot].node; slot = (slot + 1) & e->mask) {
        int32_t known = e->table[slot].node - 1;
        if (e->table[slot].hash == hash && e->firsts[known + 1] - e->firsts[known] == n &&
            !memcmp(e->items + e->firsts[known], items, (size_t)n * sizeof *items))
            return known;
    }
    memcpy(e->items + first, items, (size_t)n * sizeof *items);
    e->table[slot] = (NodeSlot){hash, node + 1};
    e->firsts[node + 1] = first + n;
    e->n_nodes++;
    e->stack[e->depth++] = node;
    return node;
}

static void emit(Expansion *e, Arc arc) {
    if (RESERVE(e->cells, e->cells_capacity, (int64_t)e->n_cells + 1))
        e->cells[e->n_cells++].arc = arc;
    else
        e->failed = true;
}

static void emit_epsilon(Expansion *e, int32_t label, int32_t olabel, float cost, Item target) {
    target.cost = 0;
    emit(e, (Arc){label, cost, node_of(e, &target, 1), olabel});
}

/* Emit one arc for each unit among the first `n` scratch items, to the set of the items that have it. */
static void emit_sets(Expansion *e, int32_t n, float cost, bool starts_phone) {
    const HmmState *states = e->hmms.states;
    Item *items = e->scratch, *set = e->scratch + n;
    while (n) {
        const HmmState *state = states + items->hmm;
        int32_t size = 0, rest = 0;
        float least = INFINITY;
        for (int32_t i = 0; i < n; i++)
            if (states[items[i].hmm].unit == state->unit) {
                least = fminf(least, items[i].cost);
                set[size++] = items[i];
            } else {
                items[rest++] = items[i];
            }
        for (int32_t i = 0; i < size; i++)
            set[i].cost -= least;
        const int32_t olabel = starts_phone ? FIRST_UNIT - state->phone : NO_OLABEL;
        if (least < INFINITY)
            emit(e, (Arc){state->column, cost + least, node_of(e, set, size), olabel});
        n = rest;
    }
}

static bool reserve_scratch(Expansion *e, int32_t n) {
    e->failed |= !RESERVE(e->scratch, e->scratch_capacity, 2 * (int64_t)n);
    return !e->failed;
}

/* Emit the ways on from a state of the phone graph, between phones. */
static void leave(Expansion *e, int32_t offset, int32_t context, float cost) {
    if (offset == END) {
        emit(e, (Arc){FINAL, cost, 0, NO_OLABEL});
        return;
    }
    const State *state = &e->phones[offset].state;
    int32_t n = 0, n_arcs = state->emitting + state->epsilons;
    if (!reserve_scratch(e, n_arcs))
        return;
    for (const Arc *arc = arcs_of(state), *end = arc + n_arcs; arc < end; arc++) {
        if (arc->label >= 0 || arc->label == FINAL) {
            const int32_t phone = arc->label == FINAL ? 0 : arc->label;
            const int32_t target = arc->label == FINAL ? END : offset_of(e->phones, target_of(arc));
            const int64_t row = (int64_t)context * e->hmms.n_phones + phone;
            Item item = {target, e->hmms.entries[row], e->hmms.contexts[row], arc->cost};
            if (item.hmm >= 0)
                e->scratch[n++] = item;
            else if (item.hmm == SILENT)
                emit_epsilon(e, EPSILON, NO_OLABEL, cost + arc->cost, (Item){item.state, BETWEEN, item.context, 0});
        } else if (has_target(arc)) {
            Item item = {offset_of(e->phones, target_of(arc)), BETWEEN, context, 0};
            emit_epsilon(e, arc->label, arc->olabel, cost + arc->cost, item);
        } else {
            emit(e, (Arc){arc->label - KINDS * context, cost + arc->cost, arc->target, arc->olabel});
        }
    }
    emit_sets(e, n, cost, true);
}

/* Whether only word ends leave this state. They can be taken at once, which brings the language model in early. */
static bool only_ends_words(const Expansion *e, int32_t offset) {
    if (offset == END || e->phones[offset].state.emitting)
        return false;
    const State *state = &e->phones[offset].state;
    for (int32_t i = 0; i < state->epsilons; i++)
        if (arcs_of(state)[i].label != WORD)
            return false;
    return true;
}

/* Whether many tokens come together here, and should merge before they fan out. */
static bool is_boundary(const Expansion *e, int32_t offset) {
    return offset != END && e->phones[offset].state.emitting && e->phones[offset].state.epsilons;
}

static void emit_moves(Expansion *e, int32_t first, int32_t n) {
    const HmmState *states = e->hmms.states, *shared = states + e->items[first].hmm;
    for (int32_t m = 0; m < shared->n_moves && reserve_scratch(e, n); m++) {
        HmmMove move = e->hmms.moves[shared->first_move + m];
        for (int32_t i = 0; i < n; i++) {
            Item item = e->items[first + i];
            const HmmState *own = states + item.hmm;
            item.hmm = m < own->n_moves ? e->hmms.moves[own->first_move + m].target : BETWEEN;
            e->failed |= (item.hmm == BETWEEN) != (move.target == BETWEEN); /* only in damaged tables */
            if (e->failed)
                return;
            if (move.target != BETWEEN)
                e->scratch[i] = item;
            else if (is_boundary(e, item.state))
                emit_epsilon(e, EPSILON, NO_OLABEL, move.cost + item.cost, item);
            else
                leave(e, item.state, item.context, move.cost + item.cost);
        }
        if (move.target != BETWEEN)
            emit_sets(e, n, move.cost, false);
    }
}

static void expand(Expansion *e, int32_t node) {
    const int32_t first = e->firsts[node], n = e->firsts[node + 1] - first, offset = e->n_cells;
    e->offsets[node] = offset;
    Item item = e->items[first];
    State state = {.loop = INFINITY};
    emit(e, (Arc){0}); /* the state's own cell */
    if (item.hmm == BETWEEN) {
        leave(e, item.state, item.context, 0);
    } else if (n == 1 && only_ends_words(e, item.state)) {
        const State *word_end = &e->phones[item.state].state;
        for (const Arc *arc = arcs_of(word_end); arc < arcs_of(word_end) + word_end->epsilons; arc++) {
            item.state = offset_of(e->phones, target_of(arc));
            emit_epsilon(e, WORD, arc->olabel, arc->cost, item);
        }
    } else {
        state.column = e->hmms.states[item.hmm].loop_column;
        state.loop = e->hmms.states[item.hmm].loop;
        emit_moves(e, first, n);
    }
    if (e->failed)
        return;
    sort_arcs(&state, (Arc *)(e->cells + offset + 1), e->n_cells - offset - 1, true);
    e->cells[offset].state = state;
}

Expansion *expansion_new(const Hmms *hmms, const Cell *phones) {
    Expansion *e = calloc(1, sizeof *e);
    if (!e)
        return NULL;
    e->hmms = *hmms;
    e->phones = phones;
    e->mask = FIRST_TABLE_SIZE / 2 - 1;
    if (!grow_table(e) || !RESERVE(e->firsts, e->firsts_capacity, 1)) {
        expansion_free(e);
        return NULL;
    }
    e->firsts[0] = 0;
    return e;
}

void expansion_free(Expansion *e) {
    if (!e)
        return;
    free(e->items);
    free(e->scratch);
    free(e->firsts);
    free(e->offsets);
    free(e->stack);
    free(e->table);
    free(e->cells);
    free(e);
}

void expansion_seed(Expansion *e, int32_t n, const int32_t *states, const int32_t *contexts, int32_t *nodes) {
    for (int32_t i = 0; i < n; i++)
        nodes[i] = node_of(e, &(Item){states[i], BETWEEN, contexts[i], 0}, 1);
}

int expansion_run(Expansion *e, int32_t budget) {
    for (; e->depth && budget && !e->failed; budget--) {
        e->depth--;
        expand(e, e->stack[e->depth]);
    }
    return e->failed ? -1 : e->depth > 0;
}

Cell *expansion_finish(Expansion *e, int32_t n, int32_t *nodes, int32_t *n_cells) {
    for (int32_t i = 0; i < n; i++)
        nodes[i] = e->offsets[nodes[i]];
    resolve_targets(e->cells, e->n_cells, e->offsets);
    Cell *cells = e->cells;
    e->cells = NULL;
    *n_cells = e->n_cells;
    return cells;
}

void cells_free(Cell *cells) { free(cells); }
