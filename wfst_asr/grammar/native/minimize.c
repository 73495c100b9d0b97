/* Partition refinement for partial automata, after Valmari and Lehtinen (2008). States and arcs are each partitioned,
 * and the two partitions split each other in turn; only the smaller half of a split set needs another look. */
#include "grammar/native/api.h"

#include <stdbool.h>
#include <stdlib.h>

typedef struct {
    int32_t count;
    int32_t *members;        /* those of set s lie from begin[s] to end[s], its marked[s] marked ones first */
    int32_t *place, *set_of; /* of each member */
    int32_t *begin, *end, *marked;
    int32_t *touched, n_touched; /* the sets that have marks */
} Partition;

/* Groups 0 to size - 1 by their keys, which are below `count`. Free `members` afterwards. */
static bool group(Partition *p, int32_t size, const int32_t *keys, int32_t count) {
    size_t room = (size_t)(size > count ? size : count) + 1;
    int32_t *all = calloc(room, 7 * sizeof *all);
    if (!all)
        return false;
    *p = (Partition){count, all, all + room, all + 2 * room, all + 3 * room, all + 4 * room, all + 5 * room,
                     all + 6 * room, 0};
    for (int32_t i = 0; i < size; i++)
        p->begin[keys[i] + 1]++;
    for (int32_t set = 0; set < count; set++) {
        p->begin[set + 1] += p->begin[set];
        p->end[set] = p->begin[set];
    }
    for (int32_t i = 0; i < size; i++) {
        p->set_of[i] = keys[i];
        p->place[i] = p->end[keys[i]]++;
        p->members[p->place[i]] = i;
    }
    return true;
}

static void mark(Partition *p, int32_t member) {
    int32_t set = p->set_of[member], from = p->place[member], to = p->begin[set] + p->marked[set];
    if (from < to)
        return;
    p->place[p->members[from] = p->members[to]] = from;
    p->place[p->members[to] = member] = to;
    if (p->marked[set]++ == 0)
        p->touched[p->n_touched++] = set;
}

/* Parts each set's marked members from the rest; the smaller part becomes a new set. */
static void split(Partition *p) {
    while (p->n_touched) {
        int32_t set = p->touched[--p->n_touched], cut = p->begin[set] + p->marked[set];
        p->marked[set] = 0;
        if (cut == p->end[set])
            continue;
        int32_t part = p->count++;
        if (cut - p->begin[set] <= p->end[set] - cut) {
            p->begin[part] = p->begin[set];
            p->end[part] = p->begin[set] = cut;
        } else {
            p->end[part] = p->end[set];
            p->begin[part] = p->end[set] = cut;
        }
        for (int32_t i = p->begin[part]; i < p->end[part]; i++)
            p->set_of[p->members[i]] = part;
    }
}

int32_t merge_states(int32_t n_states, int32_t *classes, int32_t n_classes, int32_t n_arcs, const int32_t *sources,
                     const int32_t *targets, const int32_t *labels, int32_t n_labels) {
    Partition states = {0}, arcs = {0}, arriving = {0};
    bool ready = group(&states, n_states, classes, n_classes) && group(&arcs, n_arcs, labels, n_labels) &&
                 group(&arriving, n_arcs, targets, n_states);
    for (int32_t bundle = 0, block = 1; ready && bundle < arcs.count; bundle++) {
        for (int32_t i = arcs.begin[bundle]; i < arcs.end[bundle]; i++)
            mark(&states, sources[arcs.members[i]]);
        split(&states);
        for (; block < states.count; block++) {
            for (int32_t i = states.begin[block]; i < states.end[block]; i++)
                for (int32_t j = arriving.begin[states.members[i]]; j < arriving.end[states.members[i]]; j++)
                    mark(&arcs, arriving.members[j]);
            split(&arcs);
        }
    }
    for (int32_t state = 0; ready && state < n_states; state++)
        classes[state] = states.set_of[state];
    free(states.members);
    free(arcs.members);
    free(arriving.members);
    return ready ? states.count : GRAMMAR_NO_MEMORY;
}
