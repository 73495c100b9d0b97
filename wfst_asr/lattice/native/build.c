/* Turns the search's lattice of backpointers into one of words, whose nodes are the backpointers that end words. One
 * sweep carries to each backpointer the cheapest way there from each such node. A step is a backpointer as an arc. */
#include "common/arrays.h"
#include "common/numbers.h"
#include "lattice/native/word_arcs.h"
#include "search/native/spans.h"

/* A way from a node to a backpointer, with no word between. */
typedef struct {
    int32_t node;
    int32_t before, step; /* the way that this one extends, or -1; and the step that extends it */
    uint32_t letters;
    float excess; /* above the best path to the backpointer */
    bool is_best; /* it is that path */
} Way;

/* What is known of a backpointer. */
typedef struct {
    float slack;                 /* what the best path through it costs above the best of all */
    int32_t next_step;           /* which that path takes from it */
    int32_t first_way, last_way; /* sorted by node */
} Junction;

typedef struct {
    const SearchGraph *graph;
    const Backpointer *backpointers;
    const FrameMargin *margins;
    int32_t n_backpointers, n_margins;
    float beam;
    int32_t max_ways;
    Junction *junctions;
    Way *ways;
    int32_t n_ways, n_nodes;
    WordLattice *lattice;
    int64_t ways_capacity, arcs_capacity, steps_capacity;
} Sweep;

/* Extend a hash of letters, which is the same whichever pieces they were heard in. */
static uint32_t with_letters(const SearchGraph *graph, uint32_t hash, const Backpointer *step) {
    if (!graph->spelling || !has_unit(step))
        return hash;
    const int32_t *offsets = graph->letter_offsets + unit_of(step);
    for (int32_t i = offsets[0]; i < offsets[1]; i++)
        if (graph->letters[i] != graph->separator)
            hash = (hash ^ hash >> 15) * 0x9E3779B1u + (uint32_t)graph->letters[i] + 1;
    return hash;
}

/* Return the backpointer at which a step arrives: its own, unless it is the second of a join. */
static int32_t arrival(const Backpointer *backpointers, int32_t step) {
    return step - (backpointers[step - 1].olabel == JOIN);
}

static float detour(const Backpointer *backpointers, int32_t step) {
    return (float)(backpointers[step].cost - backpointers[arrival(backpointers, step)].cost);
}

static void find_slacks(Sweep *sweep) {
    const Backpointer *backpointers = sweep->backpointers;
    Junction *junctions = sweep->junctions;
    for (int32_t i = 0; i < sweep->n_backpointers; i++)
        junctions[i] = (Junction){.slack = INFINITY};
    junctions[arrival(backpointers, sweep->n_backpointers - 1)].slack = 0;
    for (int32_t step = sweep->n_backpointers - 1; step > 0; step--) {
        const float slack = junctions[arrival(backpointers, step)].slack + detour(backpointers, step);
        Junction *from = junctions + backpointers[step].previous;
        if (slack <= from->slack) {
            from->slack = slack;
            from->next_step = step;
        }
    }
}

static Way extended(const Sweep *sweep, int32_t index, int32_t step) {
    const Way *way = sweep->ways + index;
    return (Way){
        .node = way->node,
        .before = index,
        .step = step,
        .letters = with_letters(sweep->graph, way->letters, sweep->backpointers + step),
        .excess = way->excess + detour(sweep->backpointers, step),
        .is_best = way->is_best && step == arrival(sweep->backpointers, step),
    };
}

static bool is_better(const Way *way, const Way *other) {
    return way->is_best || (!other->is_best && way->excess < other->excess);
}

/* Add a way to the last junction, unless one that differs only in its times is cheaper. There must be room. */
static void offer_way(Sweep *sweep, const Junction *junction, Way way) {
    for (int32_t i = sweep->n_ways - 1; i >= junction->first_way && sweep->ways[i].node == way.node; i--)
        if (sweep->ways[i].letters == way.letters) {
            if (is_better(&way, sweep->ways + i))
                sweep->ways[i] = way;
            return;
        }
    sweep->ways[sweep->n_ways++] = way;
}

static void drop_worst_way(Sweep *sweep, const Junction *junction) {
    Way *worst = sweep->ways + junction->first_way, *end = sweep->ways + sweep->n_ways;
    for (Way *way = worst + 1; way < end; way++)
        worst = is_better(worst, way) ? way : worst;
    memmove(worst, worst + 1, (size_t)(end - worst - 1) * sizeof *worst);
    sweep->n_ways--;
}

/* Merge, by node, the ways along the one or two steps into backpointer `index`. */
static bool find_ways(Sweep *sweep, int32_t index) {
    const Backpointer *step = sweep->backpointers + index;
    Junction *junction = sweep->junctions + index;
    Junction left = sweep->junctions[step->previous];
    Junction right = step->olabel == JOIN ? sweep->junctions[step[1].previous] : (Junction){0};
    const int64_t n = (int64_t)left.last_way - left.first_way + right.last_way - right.first_way;
    if (!RESERVE(sweep->ways, sweep->ways_capacity, sweep->n_ways + n + 1))
        return false;
    junction->first_way = sweep->n_ways;
    for (int64_t i = 0; i < n; i++) {
        const bool from_left = right.first_way == right.last_way ||
                               (left.first_way < left.last_way &&
                                sweep->ways[left.first_way].node <= sweep->ways[right.first_way].node);
        Junction *from = from_left ? &left : &right;
        const Way way = extended(sweep, from->first_way, from_left ? index : index + 1);
        from->first_way++;
        if (way.excess + junction->slack <= sweep->beam || way.is_best)
            offer_way(sweep, junction, way);
    }
    while (sweep->n_ways - junction->first_way > sweep->max_ways)
        drop_worst_way(sweep, junction);
    junction->last_way = sweep->n_ways;
    return true;
}

/* Copy a step, with only its own cost, to `position` beyond the lattice's steps so far. */
static bool put_step(Sweep *sweep, int32_t position, int32_t step) {
    WordLattice *lattice = sweep->lattice;
    const int64_t index = (int64_t)lattice->n_steps + position;
    if (!RESERVE(lattice->steps, sweep->steps_capacity, index + 1))
        return false;
    lattice->steps[index] = sweep->backpointers[step];
    lattice->steps[index].cost -= sweep->backpointers[sweep->backpointers[step].previous].cost;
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

static float acoustic_cost(const Backpointer *step) { return (float)(step->cost - step->graph); }

/* Fill in what an arc's `n` steps tell. Step 0 ends the word before, if there is one, and step `labelled` its own. */
static void describe_arc(const Sweep *sweep, WordArc *arc, int32_t labelled, int32_t n) {
    const SearchGraph *graph = sweep->graph;
    const int32_t offset = sweep->lattice->n_steps;
    const Backpointer *path = sweep->lattice->steps + offset;
    const int32_t first = arc->source ? end_of_word(graph, path, n, 0) : 1;
    const Span span = measure_span(graph, path, first, labelled, end_of_word(graph, path, n, labelled));
    for (int32_t i = 1; i <= labelled; i++) {
        arc->graph += path[i].graph;
        arc->acoustic += acoustic_cost(path + i);
    }
    uint32_t letters = 0;
    for (int32_t i = span.first; i < span.last; i++) {
        arc->units += is_speech(graph, path + i);
        arc->misfit += acoustic_cost(path + i);
        letters = with_letters(graph, letters, path + i);
    }
    arc->word = span.word;
    arc->start = span.start;
    arc->end = span.end;
    arc->letters = (int32_t)(letters & INT32_MAX);
    arc->spelled = graph->spelling && span.word >= 0 && span.word == graph->unknown_word;
    arc->closeness = closeness_of(sweep, span.start, span.end);
    arc->first_step = offset + 1;
    arc->last_step = offset + labelled + 1;
    arc->first_unit = offset + span.first;
    arc->last_unit = offset + span.last;
}

/* Add the arc that `way` has come along to backpointer `index`. Its word may end after its output label, so the best
 * way on from there is read too. */
static bool add_arc(Sweep *sweep, const Way *way, int32_t index) {
    WordLattice *lattice = sweep->lattice;
    int32_t labelled = 0;
    for (const Way *part = way; part->before >= 0; part = sweep->ways + part->before)
        labelled++;
    const Way *part = way;
    for (int32_t position = labelled; position >= 0; position--) {
        if (!put_step(sweep, position, part->step))
            return false;
        if (position)
            part = sweep->ways + part->before;
    }
    int32_t n = labelled + 1, owed = sweep->graph->delay, step = sweep->junctions[index].next_step;
    for (; step; step = sweep->junctions[arrival(sweep->backpointers, step)].next_step) {
        if (!put_step(sweep, n, step))
            return false;
        n++;
        if (is_past_word(sweep->graph, sweep->backpointers + step, &owed))
            break;
    }
    if (!RESERVE(lattice->arcs, sweep->arcs_capacity, (int64_t)lattice->n_arcs + 1))
        return false;
    WordArc arc = {.source = way->node, .target = sweep->n_nodes};
    describe_arc(sweep, &arc, labelled, n);
    lattice->arcs[lattice->n_arcs++] = arc;
    lattice->n_steps += n;
    return true;
}

/* End the ways to backpointer `index` in a new node, the best first. One new way leads on from there. */
static bool add_node(Sweep *sweep, int32_t index) {
    Junction *junction = sweep->junctions + index;
    for (int is_best = 1; is_best >= 0; is_best--)
        for (int32_t i = junction->first_way; i < junction->last_way; i++)
            if (sweep->ways[i].is_best == is_best && !add_arc(sweep, sweep->ways + i, index))
                return false;
    sweep->ways[junction->first_way] = (Way){.node = sweep->n_nodes, .before = -1, .step = index, .is_best = true};
    junction->last_way = junction->first_way + 1;
    sweep->n_ways = junction->last_way;
    sweep->n_nodes++;
    return true;
}

static bool run_sweep(Sweep *sweep) {
    const int32_t n = sweep->n_backpointers;
    if (!sweep->junctions || !sweep->lattice || !RESERVE(sweep->ways, sweep->ways_capacity, n) ||
        !RESERVE(sweep->lattice->steps, sweep->steps_capacity, n))
        return false;
    find_slacks(sweep);
    if (!add_node(sweep, 0))
        return false;
    for (int32_t i = 1; i < n; i += sweep->backpointers[i].olabel == JOIN ? 2 : 1) {
        const bool is_node = sweep->backpointers[i].olabel >= 0 || i == n - 1;
        if (!find_ways(sweep, i) || (is_node && !add_node(sweep, i)))
            return false;
    }
    return true;
}

WordLattice *lattice_of(const SearchGraph *graph, const Backpointer *backpointers, int32_t n_backpointers,
                        const FrameMargin *margins, int32_t n_margins, float beam, int32_t max_ways) {
    Sweep sweep = {graph, backpointers, margins, n_backpointers, n_margins, beam, .max_ways = max_ways};
    sweep.junctions = malloc((size_t)n_backpointers * sizeof *sweep.junctions);
    sweep.lattice = calloc(1, sizeof *sweep.lattice);
    const bool swept = run_sweep(&sweep);
    free(sweep.junctions);
    free(sweep.ways);
    if (swept && drop_repeats(sweep.lattice))
        return sweep.lattice;
    lattice_free(sweep.lattice);
    return NULL;
}

void lattice_free(WordLattice *lattice) {
    if (!lattice)
        return;
    free(lattice->arcs);
    free(lattice->steps);
    free(lattice);
}
