/* The states that were alive in each frame of one sequence, and the arithmetic that the passes over them share. */
#pragma once
#include "common/arrays.h"
#include "common/numbers.h"
#include "hmm/native/api.h"

/* SCALED sums probabilities, rescaled in each frame; LOG sums and BEST maximises their logarithms. */
typedef enum { SCALED, LOG, BEST } Semiring;

/* A scaled probability is never let below FLOOR, so no path is lost to underflow, but some are overrated. Values under
 * DOUBT may owe something to the floor. If the paths through them prove to matter, the sequence is redone in LOG. */
#define FLOOR 1e-150 /* the product of two is still a normal double */
#define LOG_FLOOR (-345)
#define DOUBT 1e-130

#define LOG_EPSILON (-40) /* a term this far below another is lost in a double's rounding */

/* With so few states, all joined, the loops' overhead would be most of the time: so each such size is compiled apart,
 * as `few`, which is 0 for any other network. */
enum { FEW = 5 };

typedef struct {
    int32_t state;
    union {
        int32_t previous; /* BEST: its place among the last frame's tokens */
        int32_t doubtful; /* SCALED */
    };
    double prior; /* on arrival, before this frame's emission */
    double alpha; /* after it, relative to the frame's best */
} TrellisToken;

struct Trellis {
    HmmGraph graph;
    TrellisToken *tokens;
    int64_t *first_token; /* by frame */
    double *shift;        /* by frame: the log of all that was divided out up to and including it */
    Posterior *listed;
    int64_t n_listed, token_capacity, frame_capacity, shift_capacity, listed_capacity;
    int32_t few;
    bool doubts;
    /* Scratch by state. Invariant: between frames, `sum` holds the semiring's zero throughout. */
    double *sum, *gamma;
    int32_t *live, *previous;
    /* Scratch by label. Invariant: between frames, `place` is 0 and `mass` is 0 throughout. */
    int32_t *labels, *place;
    double *score, *mass;
};

INLINE double zero(Semiring semiring) { return semiring == SCALED ? 0 : -INFINITY; }
INLINE double times(Semiring semiring, double a, double b) { return semiring == SCALED ? a * b : a + b; }
INLINE double over(Semiring semiring, double a, double b) { return semiring == SCALED ? a / b : a - b; }
INLINE const double *weights(Semiring semiring, const HmmGraph *graph) {
    return semiring == SCALED ? graph->prob : graph->log_prob;
}

INLINE double plus(Semiring semiring, double a, double b) {
    if (semiring == SCALED)
        return a + b;
    double high = max_double(a, b), gap = fabs(a - b);
    return semiring == LOG && -gap > LOG_EPSILON ? high + log1p(exp(-gap)) : high;
}

INLINE double from_log(Semiring semiring, double x) {
    if (semiring != SCALED)
        return x;
    if (x > LOG_FLOOR)
        return exp(x);
    return x > -INFINITY ? FLOOR : 0;
}

/* Fill the trellis for one sequence of a batch. Return its log-likelihood, or NaN if memory ran out. */
double trellis_advance(Semiring semiring, Trellis *trellis, const EmissionScores *scores, const Batch *batch,
                       int64_t sequence, double beam);
