#include "backtrace/native/api.h"
#include "search/native/api.h"

/* Walks along a path, adding up its arcs. A unit lasts from its record until the next unit's. */
typedef struct {
    const Backpointer *record, *end;
    int32_t unit; /* -1 before an HMM's first */
    double excess, steps;
} Walk;

static Walk walk_from(const FitScale *steps, const Backpointer *path, int32_t first, int32_t last) {
    Walk walk = {.record = path + first, .end = path + last, .unit = steps->blank};
    while (first > 1 && path[first - 1].olabel > FIRST_UNIT)
        first--;
    if (path[first - 1].olabel <= FIRST_UNIT)
        walk.unit = FIRST_UNIT - path[first - 1].olabel;
    return walk;
}

static void take_arc(const FitScale *steps, Walk *walk) {
    const Backpointer *record = walk->record++;
    int32_t frames = record->frame - record[-1].frame;
    walk->excess += record->cost - record[-1].cost - record->graph;
    walk->excess -= walk->unit == steps->blank ? frames * steps->blank_penalty : 0;
    if (record->olabel <= FIRST_UNIT)
        walk->unit = FIRST_UNIT - record->olabel;
    walk->steps += !steps->letters ? frames : record->olabel <= FIRST_UNIT ? steps->letters[walk->unit] : 0;
}

/* Go on to the next unit or word. The lattice's own records are passed over, so that its beam changes nothing. */
static void go_on(const FitScale *steps, Walk *walk) {
    do
        take_arc(steps, walk);
    while (walk->record < walk->end && (walk->record[-1].olabel == JOIN || walk->record[-1].olabel == NO_OLABEL));
}

/* Return the rate of the stretch whose excess is furthest above `rate` a step. */
static double worst_at(const FitScale *steps, Walk walk, double rate) {
    double most = 0, worst = 0;
    while (walk.record < walk.end) {
        go_on(steps, &walk);
        double above = walk.excess - rate * walk.steps;
        if (above > most)
            most = above, worst = walk.excess / (walk.steps + steps->slack);
        else if (above <= 0)
            walk.excess = walk.steps = 0;
    }
    return worst;
}

Fit measure_fit(const FitScale *steps, const void *path, int32_t first, int32_t last) {
    Walk walk = walk_from(steps, path, first, last);
    Fit fit = {0};
    /* Dinkelbach's method: the rate rises to its maximum in a few passes. */
    for (double rate; (rate = worst_at(steps, walk, fit.worst)) > fit.worst;)
        fit.worst = rate;
    while (walk.record < walk.end) {
        bool counts = steps->letters || (walk.unit >= 0 && !steps->is_silence[walk.unit]);
        go_on(steps, &walk);
        if (counts)
            fit.excess += walk.excess, fit.steps += walk.steps;
        walk.excess = walk.steps = 0;
    }
    return fit;
}
