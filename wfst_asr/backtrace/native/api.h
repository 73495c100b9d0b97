/* Measures a path's excess: what its scores cost above each frame's best. */
#pragma once
#include <stdint.h>

/* Excess is counted against steps: the letters of a CTC graph, or the frames of an HMM graph. */
typedef struct {
    const int32_t *letters;  /* by unit: how many it spells; NULL in an HMM graph */
    const uint8_t *is_silence; /* by unit */
    double slack;
    int32_t blank;
    double blank_penalty; /* which the search counts as acoustic, but which says nothing of the speech */
} FitScale;

typedef struct {
    double worst;         /* the most excess a step in any stretch, with `slack` steps added to each */
    double excess, steps; /* of the words; under CTC, where a blank may hide any speech, of the pauses too */
} Fit;

/* Measure the arcs into records `first` to `last` - 1 of a path of the search's records. `first` is at least 1. */
Fit measure_fit(const FitScale *steps, const void *path, int32_t first, int32_t last);
