/* Turns the search's lattice of records into one of words, whose nodes are the records that olabel words. One sweep
 * carries to each record the cheapest way there from each such node. */
#include <string.h>

#include "graph/native/arcs.h"
#include "lattice/native/arcs.h"
#include "search/native/spans.h"

/* A way from a node to a record, with no word between. */
typedef struct {
    int32_t node;
    int32_t before, step; /* the way that this one extends, or -1; and the record that extends it */
    uint32_t letters;
    float excess; /* above the best path to the record */
    bool taken;   /* it is that path */
} Way;

typedef struct {
    float slack;  /* what the best path through the record costs above the best of all */
    int32_t next; /* the step that this path takes from it */
    int32_t first_way, last_way; /* sorted by node */
} Place;

typedef struct {
    const SearchGraph *network;
    const Backpointer *records;
    const FrameMargin *margins;
    int32_t n_records, n_margins;
    float beam;
    int32_t max_ways;
    Place *places;
    Way *ways;
    int32_t n_ways, n_nodes;
    WordLattice *lattice;
    Backpointer *steps;
    int64_t ways_room, arcs_room, steps_room;
} Sweep;

/* Extend a hash of letters, which is the same whichever pieces they were heard in. */
static uint32_t with_letters(const SearchGraph *network, uint32_t hash, const Backpointer *record) {
    if (!network->spelling || !is_unit(record))
        return hash;
    const int32_t *offsets = network->letter_offsets + (FIRST_UNIT - record->olabel);
    for (int32_t i = offsets[0]; i < offsets[1]; i++)
        if (network->letters[i] != network->separator)
            hash = (hash ^ hash >> 15) * 0x9E3779B1u + (uint32_t)network->letters[i] + 1;
    return hash;
}

/* Return the record at whose node a step arrives. */
static int32_t arrival(const Backpointer *records, int32_t step) { return step - (records[step - 1].olabel == JOIN); }

static float detour(const Backpointer *records, int32_t step) {
    return (float)(records[step].cost - records[arrival(records, step)].cost);
}

static void look_ahead(Sweep *sweep) {
    Place *places = sweep->places;
    for (int32_t r = 0; r < sweep->n_records; r++)
        places[r] = (Place){.slack = INFINITY};
    places[arrival(sweep->records, sweep->n_records - 1)].slack = 0;
    for (int32_t step = sweep->n_records - 1; step > 0; step--) {
        float slack = places[arrival(sweep->records, step)].slack + detour(sweep->records, step);
        Place *from = places + sweep->records[step].previous;
        if (slack <= from->slack)
            from->slack = slack, from->next = step;
    }
}

static Way extended(const Sweep *sweep, int32_t index, int32_t step) {
    const Way *way = sweep->ways + index;
    uint32_t letters = with_letters(sweep->network, way->letters, sweep->records + step);
    bool taken = way->taken && step == arrival(sweep->records, step);
    return (Way){way->node, index, step, letters, way->excess + detour(sweep->records, step), taken};
}

static bool is_better(const Way *way, const Way *other) {
    return way->taken || (!other->taken && way->excess < other->excess);
}

/* Add a way to the record, unless one that differs only in its times is cheaper. There must be room. */
static void offer(Sweep *sweep, const Place *place, Way way) {
    for (Way *rival = sweep->ways + sweep->n_ways; rival > sweep->ways + place->first_way && (--rival)->node == way.node;)
        if (rival->letters == way.letters) {
            *rival = is_better(&way, rival) ? way : *rival;
            return;
        }
    sweep->ways[sweep->n_ways++] = way;
}

static void drop_worst(Sweep *sweep, const Place *place) {
    Way *worst = sweep->ways + place->first_way, *end = sweep->ways + sweep->n_ways--;
    for (Way *way = worst + 1; way < end; way++)
        worst = is_better(worst, way) ? way : worst;
    memmove(worst, worst + 1, (size_t)(end - worst - 1) * sizeof *worst);
}

static bool find_ways(Sweep *sweep, int32_t r) {
    const Backpointer *record = sweep->records + r;
    Place *place = sweep->places + r, left = sweep->places[record->previous];
    Place right = record->olabel == JOIN ? sweep->places[record[1].previous] : (Place){0};
    int64_t most = (int64_t)left.last_way - left.first_way + right.last_way - right.first_way;
    if (!reserve(&sweep->ways, &sweep->ways_room, sweep->n_ways + most + 1, sizeof *sweep->ways))
        return false;
    place->first_way = sweep->n_ways;
    for (; most; most--) {
        bool from_left = right.first_way == right.last_way ||
                         (left.first_way < left.last_way &&
                          sweep->ways[left.first_way].node <= sweep->ways[right.first_way].node);
        Way way = from_left ? extended(sweep, left.first_way++, r) : extended(sweep, right.first_way++, r + 1);
        if (way.excess + place->slack <= sweep->beam || way.taken)
            offer(sweep, place, way);
    }
    while (sweep->n_ways - place->first_way > sweep->max_ways)
        drop_worst(sweep, place);
    place->last_way = sweep->n_ways;
    return true;
}

static bool put_step(Sweep *sweep, int32_t index, int32_t step) {
    if (!reserve(&sweep->steps, &sweep->steps_room, (int64_t)index + 1, sizeof *sweep->steps))
        return false;
    const Backpointer *record = sweep->records + step;
    sweep->steps[index] = *record;
    sweep->steps[index].cost -= sweep->records[record->previous].cost;
    return true;
}

static float closeness_of(const Sweep *sweep, int32_t start, int32_t end) {
    const FrameMargin *margins = sweep->margins;
    int32_t i = 0;
    for (int32_t n = sweep->n_margins; n > 1; n -= n / 2)
        i += margins[i + n / 2 - 1].frame < start ? n / 2 : 0;
    float sum = 0;
    for (; i < sweep->n_margins && margins[i].frame < end; i++)
        sum += margins[i].frame < start ? 0 : margins[i].closeness;
    return sum;
}

/* Fill in all that an arc's steps tell. Step 0 ends the word before, if there is one. */
static void describe(const Sweep *sweep, WordArc *arc, int32_t olabel, int32_t n) {
    const SearchGraph *network = sweep->network;
    const int32_t base = sweep->lattice->n_steps;
    const Backpointer *path = sweep->steps + base;
    int32_t first = arc->source ? end_of(network, path, n, 0) : 1;
    Span span = measure(network, path, first, olabel, end_of(network, path, n, olabel));
    for (int32_t i = 1; i <= olabel; i++)
        arc->graph += path[i].graph, arc->acoustic += (float)(path[i].cost - path[i].graph);
    uint32_t letters = 0;
    for (int32_t i = span.first; i < span.last; i++) {
        arc->units += is_sound(network, path + i), arc->misfit += (float)(path[i].cost - path[i].graph);
        letters = with_letters(network, letters, path + i);
    }
    arc->word = span.word, arc->start = span.start, arc->end = span.end, arc->letters = (int32_t)(letters & INT32_MAX);
    arc->spelled = network->spelling && span.word >= 0 && span.word == network->unknown_word;
    arc->closeness = closeness_of(sweep, span.start, span.end);
    arc->first_step = base + 1, arc->last_step = base + olabel + 1;
    arc->first_unit = base + span.first, arc->last_unit = base + span.last;
}

/* Add the arc that `way` has come along. Its word may end after its olabel, so the best way on from there is read too. */
static bool add_arc(Sweep *sweep, const Way *way, int32_t r) {
    WordLattice *lattice = sweep->lattice;
    int32_t base = lattice->n_steps, olabel = 0;
    for (const Way *w = way; w->before >= 0; w = sweep->ways + w->before)
        olabel++;
    const Way *w = way;
    for (int32_t i = olabel; i > 0; i--, w = sweep->ways + w->before)
        if (!put_step(sweep, base + i, w->step))
            return false;
    if (!put_step(sweep, base, w->step))
        return false;
    int32_t n = olabel + 1;
    for (int32_t owed = sweep->network->delay, step; (step = sweep->places[r].next); r = arrival(sweep->records, step)) {
        if (!put_step(sweep, base + n++, step))
            return false;
        if (ends_word(sweep->network, sweep->records + step, &owed))
            break;
    }
    if (!reserve(&lattice->arcs, &sweep->arcs_room, (int64_t)lattice->n_arcs + 1, sizeof *lattice->arcs))
        return false;
    WordArc *arc = lattice->arcs + lattice->n_arcs++;
    *arc = (WordArc){.source = way->node, .target = sweep->n_nodes};
    describe(sweep, arc, olabel, n);
    lattice->n_steps += n;
    return true;
}

/* End the record's ways in a new node, from which one new way leads on. */
static bool add_node(Sweep *sweep, int32_t r) {
    Place *place = sweep->places + r;
    for (int taken = 1; taken >= 0; taken--)
        for (int32_t i = place->first_way; i < place->last_way; i++)
            if (sweep->ways[i].taken == taken && !add_arc(sweep, sweep->ways + i, r))
                return false;
    sweep->n_ways = place->last_way = place->first_way + 1;
    sweep->ways[place->first_way] = (Way){.node = sweep->n_nodes++, .before = -1, .step = r, .taken = true};
    return true;
}

WordLattice *lattice_of(const void *network, const void *trace, int32_t n, const void *margins, int32_t n_margins,
                        float beam, int32_t max_ways) {
    const Backpointer *records = trace;
    Sweep sweep = {network, records, margins, n, n_margins, beam, .max_ways = max_ways};
    sweep.places = malloc((size_t)n * sizeof *sweep.places), sweep.lattice = calloc(1, sizeof *sweep.lattice);
    bool sound = sweep.places && sweep.lattice && reserve(&sweep.ways, &sweep.ways_room, n, sizeof *sweep.ways) &&
                 reserve(&sweep.steps, &sweep.steps_room, n, sizeof *sweep.steps);
    if (sound)
        look_ahead(&sweep), sound = add_node(&sweep, 0);
    for (int32_t r = 1; r < n && sound; r += 1 + (records[r].olabel == JOIN))
        sound = find_ways(&sweep, r) && ((records[r].olabel < 0 && r < n - 1) || add_node(&sweep, r));
    free(sweep.places), free(sweep.ways);
    if (!sound || !drop_repeats(sweep.lattice))
        return free(sweep.steps), lattice_free(sweep.lattice), NULL;
    sweep.lattice->steps = sweep.steps;
    return sweep.lattice;
}

void lattice_free(WordLattice *lattice) {
    if (lattice)
        free(lattice->arcs), free(lattice->steps), free(lattice);
}
