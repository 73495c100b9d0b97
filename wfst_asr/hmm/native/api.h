/* The forward, backward and Viterbi recursions, over sparse transitions and within a beam. */
#pragma once
#include "hmm/native/posterior.h"

/* Every state emits. The arcs of state s are first_arc[s] up to first_arc[s + 1], with distinct, ascending targets. */
typedef struct {
    int32_t n_states, n_labels;
    const int32_t *first_arc, *target, *label;
    const double *prob, *log_prob, *log_start, *log_end;
} HmmGraph;

/* Log-likelihoods by frame and label: from a table or, if there is none, computed by `fill`.
 * With `symbols`, the table has a row for each symbol rather than each frame, and `probabilities` is its exp. */
typedef struct {
    const double *table, *probabilities;
    const int64_t *symbols;
    void (*fill)(void *context, int64_t frame, const int32_t *labels, int32_t n, double *out);
    void *context;
} EmissionScores;

/* Sequence i is frames[i] up to frames[i + 1]. It starts in any state or, given `states`, in its own range of them. */
typedef struct {
    int64_t n_sequences;
    const int64_t *frames;
    const int32_t *states;
} Batch;

/* What the backward pass is to deliver. Any pointer may be NULL. */
typedef struct {
    double *posteriors;  /* [frames, labels], added to */
    double *arc_counts;  /* added to */
    double least_weight; /* if above 0, posteriors of at least this are listed in the trellis */
} Wanted;

typedef struct Trellis Trellis;

/* The new trellis takes over the memory of `spare`, if given: touching fresh pages can cost as much as a recursion. */
Trellis *trellis_new(const HmmGraph *graph, Trellis *spare);
int64_t trellis_tokens(const Trellis *trellis); /* how many it has room for */
void trellis_free(Trellis *trellis);
const Posterior *trellis_posteriors(const Trellis *trellis, int64_t *n);

/* Each writes one log-likelihood a sequence, -inf if it has no path, and returns 0, or -1 if memory ran out. */
int trellis_forward(Trellis *trellis, const EmissionScores *scores, const Batch *batch, double *totals,
                    double *log_alpha);
int trellis_viterbi(Trellis *trellis, const EmissionScores *scores, const Batch *batch, double beam, double *totals,
                    int32_t *path);
int trellis_forward_backward(Trellis *trellis, const EmissionScores *scores, const Batch *batch, double beam,
                             double *totals, const Wanted *wanted);
