#include <math.h>

#include "common/arrays.h"
#include "common/hash.h"
#include "recover/native/api.h"

enum { FIRST_BITS = 10, NO_TUPLE = -1, MOST_LABELS_AHEAD = 8 };

/* Return the slot that has `triple`, or the empty one where it belongs. A slot holds a number plus one. */
static int32_t *slot_of(const Triples *set, Triple triple) {
    uint64_t slot = first_slot(hash_append(hash_pair(triple.a, triple.b), triple.c), set->bits);
    for (; set->table[slot]; slot = next_slot(slot, set->bits)) {
        const Triple *known = set->at + set->table[slot] - 1;
        if (known->a == triple.a && known->b == triple.b && known->c == triple.c)
            break;
    }
    return set->table + slot;
}

static bool grow_set(Triples *set) {
    const int32_t bits = set->table ? set->bits + 1 : FIRST_BITS;
    int32_t *table = calloc((size_t)1 << bits, sizeof *table);
    if (!table)
        return false;
    free(set->table);
    set->table = table;
    set->bits = bits;
    for (int32_t i = 0; i < set->n; i++)
        *slot_of(set, set->at[i]) = i + 1;
    return true;
}

/* Return the number of `triple`, adding it if it is new; or -1 if memory ran out. */
static int32_t number_of(Triples *set, Triple triple) {
    const bool is_crowded = !set->table || 2 * (int64_t)set->n >= (int64_t)1 << set->bits;
    if ((is_crowded && !grow_set(set)) || !RESERVE(set->at, set->capacity, (int64_t)set->n + 1))
        return -1;
    int32_t *slot = slot_of(set, triple);
    if (!*slot) {
        set->at[set->n++] = triple;
        *slot = set->n;
    }
    return *slot - 1;
}

/* A node keeps the cost of the first path to it. */
static int32_t word_node(KaldiWalk *walk, Triple node, float cost) {
    const int32_t n = walk->nodes.n;
    if (!RESERVE(walk->costs, walk->costs_capacity, (int64_t)n + 1))
        return -1;
    walk->costs[n] = cost;
    return number_of(&walk->nodes, node);
}

static bool is_whole(const KaldiWalk *walk, int32_t prefix) { return walk->found.at[prefix].c >= ENDS_WORD; }

/* A queue of labels is 0 if it is empty, its label if it has one, and else -1 less its number in `queues`. */
static Triple queue_parts(const KaldiWalk *walk, int32_t queue) {
    return queue < 0 ? walk->queues.at[-1 - queue] : (Triple){queue, 0, queue > 0};
}

/* Return the queue with one more label at its end, or 0 if memory ran out. */
static int32_t enqueue(KaldiWalk *walk, int32_t queue, int32_t label) {
    if (!queue)
        return label;
    const Triple parts = queue_parts(walk, queue);
    const int32_t rest = enqueue(walk, parts.b, label);
    return rest ? -1 - number_of(&walk->queues, (Triple){parts.a, rest, parts.c + 1}) : 0;
}

static void end_word_if_whole(KaldiWalk *walk, Triple *node, bool late, float cost) {
    if (!node->c || !is_whole(walk, node->b))
        return;
    const Triple parts = queue_parts(walk, node->c);
    walk->ends[walk->n_ends++] = (WordEnd){walk->n_steps, parts.a, node->b, late, cost};
    node->b = 0;
    node->c = parts.b;
}

/* Determinization may delay a word's label until the next word starts. Look-ahead composition brings labels forward. */
static int take_word_step(KaldiWalk *walk, const KaldiGraph *graph, int32_t source, const KaldiArc *arc) {
    const Transition transition = graph->transitions[arc->ilabel];
    const float cost = walk->costs[source] + arc->weight;
    Triple node = walk->nodes.at[source];
    node.a = arc->target;
    if (!RESERVE(walk->ends, walk->ends_capacity, (int64_t)walk->n_ends + 1) ||
        !RESERVE(walk->targets, walk->targets_capacity, (int64_t)walk->n_steps + 1))
        return WALK_NO_MEMORY;
    if (arc->olabel) {
        if (queue_parts(walk, node.c).c == MOST_LABELS_AHEAD)
            return WALK_OUT_OF_STEP;
        node.c = enqueue(walk, node.c, arc->olabel);
        if (!node.c)
            return WALK_NO_MEMORY;
    }
    end_word_if_whole(walk, &node, true, cost); /* only if the queue was empty, so a step ends one word at most */
    if (transition.position != NO_PHONE) {
        const bool continues = transition.position == INSIDE_WORD || transition.position == ENDS_WORD;
        if (is_whole(walk, node.b) || continues != (node.b > 0))
            return WALK_OUT_OF_STEP;
    }
    if (transition.position > BETWEEN_WORDS) {
        node.b = number_of(&walk->found, (Triple){node.b, transition.phone, transition.position});
        if (node.b < 0)
            return WALK_NO_MEMORY;
    }
    end_word_if_whole(walk, &node, false, cost);
    walk->targets[walk->n_steps] = word_node(walk, node, node.b || node.c ? cost : 0);
    return walk->targets[walk->n_steps++] < 0 ? WALK_NO_MEMORY : WALK_DONE;
}

int walk_words(KaldiWalk *walk, const KaldiGraph *graph, int32_t budget) {
    if (number_of(&walk->found, (Triple){0, 0, NO_PHONE}) < 0 || word_node(walk, (Triple){graph->start, 0, 0}, 0) < 0)
        return WALK_NO_MEMORY;
    for (; walk->n_expanded < walk->nodes.n && budget; walk->n_expanded++, budget--) {
        const int32_t state = walk->nodes.at[walk->n_expanded].a;
        for (int32_t i = graph->offsets[state]; i < graph->offsets[state + 1]; i++) {
            const int status = take_word_step(walk, graph, walk->n_expanded, graph->arcs + i);
            if (status != WALK_DONE)
                return status;
        }
    }
    return walk->n_expanded < walk->nodes.n ? WALK_PAUSED : WALK_DONE;
}

static bool note_context(KaldiWalk *walk, Triple node, int32_t right) {
    return node.c == NO_TUPLE || number_of(&walk->found, (Triple){node.b, node.c, right}) >= 0;
}

static bool take_context_step(KaldiWalk *walk, const KaldiGraph *graph, Triple node, const KaldiArc *arc) {
    const Transition transition = graph->transitions[arc->ilabel];
    if (transition.position != NO_PHONE) {
        const int32_t left = node.c == NO_TUPLE ? 0 : graph->tuple_phones[node.c];
        return note_context(walk, node, transition.phone) &&
               number_of(&walk->nodes, (Triple){arc->target, left, transition.tuple}) >= 0;
    }
    if (transition.tuple != NO_TUPLE && number_of(&walk->nodes, (Triple){arc->target, node.b, transition.tuple}) < 0)
        return false;
    return arc->target == node.a || number_of(&walk->nodes, (Triple){arc->target, node.b, node.c}) >= 0;
}

int walk_contexts(KaldiWalk *walk, const KaldiGraph *graph, int32_t budget) {
    bool allocated = number_of(&walk->nodes, (Triple){graph->start, 0, NO_TUPLE}) >= 0;
    for (; allocated && walk->n_expanded < walk->nodes.n && budget; walk->n_expanded++, budget--) {
        const Triple node = walk->nodes.at[walk->n_expanded];
        if (graph->finals[node.a] < INFINITY)
            allocated = note_context(walk, node, 0);
        for (int32_t i = graph->offsets[node.a]; allocated && i < graph->offsets[node.a + 1]; i++)
            allocated = take_context_step(walk, graph, node, graph->arcs + i);
    }
    if (!allocated)
        return WALK_NO_MEMORY;
    return walk->n_expanded < walk->nodes.n ? WALK_PAUSED : WALK_DONE;
}

void kaldi_walk_free(KaldiWalk *walk) {
    free(walk->nodes.at);
    free(walk->nodes.table);
    free(walk->found.at);
    free(walk->found.table);
    free(walk->queues.at);
    free(walk->queues.table);
    free(walk->targets);
    free(walk->costs);
    free(walk->ends);
}
