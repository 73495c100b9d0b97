/* The states that were alive in each frame of one sequence, and the arithmetic that the passes over them share. */
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "hmm/native/api.h"
#include "hmm/native/inline.h"

/* SCALED sums probabilities, rescaled in each frame; LOG sums and BEST maximises their logarithms. */
typedef enum { SCALED, LOG, BEST } Semiring;

/* A scaled probability is never let below FLOOR, so no path is lost to underflow, but some are overrated. Values under
 * DOUBT may owe something to the floor. If the paths through them prove to matter, the sequence is redone in LOG. */
#define FLOOR 1e-150
#define DOUBT 1e-130

/* With so few states, all joined, the loops' overhead would be most of the time: so each such size is compiled apart,
 * as `few`, which is 0 for any other network. */
enum { FEW = 5 };
#define FOR_FEW(w, PASS) \
    (w->few == 2 ? PASS(SCALED, 2) : w->few == 3 ? PASS(SCALED, 3) : w->few == 4 ? PASS(SCALED, 4) : \
     w->few == 5 ? PASS(SCALED, 5) : PASS(SCALED, 0))

typedef struct {
    int32_t state;
    union {
        int32_t previous; /* BEST: its place among the last frame's tokens */
        int32_t doubtful; /* SCALED */
    };
    double prior; /* on arrival, before this frame's emission */
    double alpha; /* after it, relative to the frame's best */
} Token;

struct Trellis {
    Network net;
    Token *tokens;
    int64_t *first_token; /* by frame */
    double *shift;        /* by frame: the log of all that was divided out up to and including it */
    Posterior *listed;
    int64_t n_listed, token_room, frame_room, shift_room, listed_room;
    int32_t few;
    bool doubts;
    /* Scratch by state. Invariant: between frames, `sum` holds the semiring's zero throughout. */
    double *sum, *gamma;
    int32_t *live, *previous;
    /* Scratch by label. Invariant: between frames, `place` is 0 and `mass` is 0 throughout. */
    int32_t *labels, *place;
    double *score, *mass;
};

SPECIALISED double zero(Semiring k) { return k == SCALED ? 0 : -INFINITY; }
SPECIALISED double times(Semiring k, double a, double b) { return k == SCALED ? a * b : a + b; }
SPECIALISED double over(Semiring k, double a, double b) { return k == SCALED ? a / b : a - b; }
SPECIALISED double larger(double a, double b) { return a > b ? a : b; }
SPECIALISED const double *weights(Semiring k, const Network *net) { return k == SCALED ? net->prob : net->log_prob; }

SPECIALISED double plus(Semiring k, double a, double b) {
    if (k == SCALED)
        return a + b;
    double high = larger(a, b), gap = fabs(a - b);
    return k == LOG && gap < 40 ? high + log1p(exp(-gap)) : high;
}

SPECIALISED double from_log(Semiring k, double x) {
    return k != SCALED ? x : x > -345 ? exp(x) : x > -INFINITY ? FLOOR : 0;
}

/* Make room for `needed` items in the array that `slot` points to. */
bool trellis_reserve(void *slot, int64_t *room, int64_t needed, size_t size);

/* Fill the trellis for one sequence of a batch. Return its log-likelihood, or NaN if memory ran out. */
double trellis_advance(Semiring k, Trellis *w, const Scores *scores, const Batch *batch, int64_t sequence, double beam);
