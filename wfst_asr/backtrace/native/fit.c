/* Adds up a path's excess, in all and over its worst stretch. */
#include "backtrace/native/api.h"
#include "search/native/spans.h"

/* A stretch of a path, which grows at its end. A unit lasts from its backpointer until the next unit's. */
typedef struct {
    const Backpointer *next, *end;
    int32_t unit; /* -1 before an HMM's first */
    double excess, steps;
} Stretch;

static Stretch stretch_from(const FitScale *scale, const Backpointer *path, int32_t first, int32_t last) {
    const Backpointer *before = path + first - 1;
    while (before > path && !has_unit(before))
        before--;
    const int32_t unit = has_unit(before) ? unit_of(before) : scale->blank;
    return (Stretch){.next = path + first, .end = path + last, .unit = unit};
}

static void restart(Stretch *stretch) {
    stretch->excess = 0;
    stretch->steps = 0;
}

static void take_arc(const FitScale *scale, Stretch *stretch) {
    const Backpointer *arc = stretch->next, *before = arc - 1;
    const int32_t frames = arc->frame - before->frame;
    stretch->next++;
    stretch->excess += arc->cost - before->cost - arc->graph;
    if (stretch->unit == scale->blank)
        stretch->excess -= frames * scale->blank_penalty;
    if (has_unit(arc))
        stretch->unit = unit_of(arc);
    if (!scale->letters)
        stretch->steps += frames;
    else if (has_unit(arc))
        stretch->steps += scale->letters[stretch->unit];
}

/* Go on to the next unit or word. The lattice's own backpointers are passed over, so that its beam changes nothing. */
static void extend(const FitScale *scale, Stretch *stretch) {
    do
        take_arc(scale, stretch);
    while (stretch->next < stretch->end && (stretch->next[-1].olabel == JOIN || stretch->next[-1].olabel == NO_OLABEL));
}

/* Return the rate of the stretch whose excess is furthest above `rate` a step. */
static double worst_above(const FitScale *scale, Stretch stretch, double rate) {
    double most = 0, worst = 0;
    while (stretch.next < stretch.end) {
        extend(scale, &stretch);
        const double above = stretch.excess - rate * stretch.steps;
        if (above > most) {
            most = above;
            worst = stretch.excess / (stretch.steps + scale->slack);
        } else if (above <= 0) {
            restart(&stretch);
        }
    }
    return worst;
}

/* Dinkelbach's method: the rate rises to its maximum in a few passes. */
static double worst_rate(const FitScale *scale, Stretch stretch) {
    for (double rate = 0;;) {
        const double higher = worst_above(scale, stretch, rate);
        if (!(higher > rate))
            return rate;
        rate = higher;
    }
}

Fit measure_fit(const FitScale *scale, const Backpointer *path, int32_t first, int32_t last) {
    Stretch stretch = stretch_from(scale, path, first, last);
    Fit fit = {.worst = worst_rate(scale, stretch)};
    while (stretch.next < stretch.end) {
        const bool counts = scale->letters || (stretch.unit >= 0 && !scale->is_silence[stretch.unit]);
        extend(scale, &stretch);
        if (counts) {
            fit.excess += stretch.excess;
            fit.steps += stretch.steps;
        }
        restart(&stretch);
    }
    return fit;
}
