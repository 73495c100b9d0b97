/* Utterance verification. A path's excess is its log-likelihood ratio against the free path: what its scores cost above
 * each frame's best. */
#pragma once
#include "search/native/api.h"

/* Excess is counted against steps: the letters of a CTC graph, or the frames of an HMM graph. */
typedef struct {
    const int32_t *letters;    /* by unit: how many it spells; NULL in an HMM graph */
    const uint8_t *is_silence; /* by unit */
    double slack;
    int32_t blank;
    double blank_penalty; /* which the search counts as acoustic, but which says nothing of the speech */
} FitScale;

typedef struct {
    double worst;         /* the most excess a step in any stretch, with `slack` steps added to each */
    double excess, steps; /* of the words; under CTC, where a blank may hide any speech, of the silences too */
} Fit;

/* Measure the arcs into path[first] to path[last - 1]. `first` is at least 1. */
Fit measure_fit(const FitScale *scale, const Backpointer *path, int32_t first, int32_t last);
