/* The backward pass, on posteriors rather than likelihoods, so that it needs no emissions and cannot overflow:
 * gamma[t][i] = alpha[t][i] * sum over j of a[i][j] * gamma[t + 1][j] / prior[t + 1][j]. */
#include "hmm/native/trellis.h"

#define NEGLIGIBLE 1e-100 /* a posterior below this is 0, which keeps slow denormal numbers out */
#define LOG_NEGLIGIBLE (-230)
#define TOLERANCE 1e-13 /* the share of paths that may pass through doubtful tokens */

INLINE double to_probability(Semiring semiring, double x) {
    if (semiring == SCALED)
        return x;
    return x > LOG_NEGLIGIBLE ? exp(x) : 0;
}

/* Return the token's posterior, given the next frame's ratios in `sum`, and add its arcs' to `counts`. */
INLINE double posterior_of(Semiring semiring, int32_t few, const Trellis *trellis, const TrellisToken *token,
                           double *restrict counts) {
    const int32_t first = few ? few * token->state : trellis->graph.first_arc[token->state];
    const int32_t n = few ? few : trellis->graph.first_arc[token->state + 1] - first;
    const double *restrict weight = weights(semiring, &trellis->graph) + first, *restrict ratio = trellis->sum,
                           alpha = token->alpha;
    const int32_t *target = trellis->graph.target + first;
    double total = 0;
    int32_t j = 0;
    if (semiring == SCALED && !few && n == trellis->graph.n_states &&
        counts) { /* a full row: four sums, so that it vectorises */
        double lanes[4] = {0};
        for (; j + 4 <= n; j += 4)
            for (int lane = 0; lane < 4; lane++) {
                const double flow = alpha * weight[j + lane] * ratio[j + lane];
                counts[first + j + lane] += flow;
                lanes[lane] += flow;
            }
        total = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
    }
    for (; j < n; j++) {
        const double flow =
            to_probability(semiring, times(semiring, times(semiring, alpha, weight[j]), ratio[few ? j : target[j]]));
        if (counts)
            counts[first + j] += flow;
        total += flow;
    }
    return total;
}

/* Hand over one frame's posteriors, which are in `gamma` in the order of its tokens. */
INLINE bool deliver(Trellis *trellis, const TrellisToken *tokens, int32_t n, int64_t frame, const Wanted *wanted) {
    if (wanted->posteriors)
        for (int32_t i = 0; i < n; i++)
            wanted->posteriors[frame * trellis->graph.n_labels + trellis->graph.label[tokens[i].state]] +=
                trellis->gamma[i];
    if (wanted->least_weight <= 0)
        return true;
    if (!RESERVE(trellis->listed, trellis->listed_capacity, trellis->n_listed + n))
        return false;
    for (int32_t i = 0; i < n; i++)
        trellis->mass[trellis->graph.label[tokens[i].state]] += trellis->gamma[i];
    for (int32_t i = 0; i < n; i++) {
        const int32_t label = trellis->graph.label[tokens[i].state];
        trellis->listed[trellis->n_listed] = (Posterior){(int32_t)frame, label, (float)trellis->mass[label]};
        trellis->n_listed += trellis->mass[label] >= wanted->least_weight;
        trellis->mass[label] = 0;
    }
    return true;
}

/* Go back over the trellis. Return the posterior mass of doubtful tokens, or NaN if memory ran out. */
INLINE double run_backward(Semiring semiring, int32_t few, Trellis *trellis, int64_t first, int64_t length,
                           double total, const Wanted *wanted) {
    const double log_ending = total - trellis->shift[length - 1],
                 ending = semiring == SCALED ? exp(log_ending) : log_ending;
    const TrellisToken *later = NULL;
    int32_t n_later = 0;
    double doubtful = 0;
    for (int64_t t = length - 1; t >= 0; t--) {
        const TrellisToken *tokens = trellis->tokens + trellis->first_token[t];
        const int32_t n = (int32_t)(trellis->first_token[t + 1] - trellis->first_token[t]);
        for (int32_t i = 0; i < n_later; i++)
            if (trellis->gamma[i] > NEGLIGIBLE)
                trellis->sum[later[i].state] =
                    over(semiring, semiring == SCALED ? trellis->gamma[i] : log(trellis->gamma[i]), later[i].prior);
        for (int32_t i = 0; i < n; i++) {
            const double end = later ? 1 : from_log(semiring, trellis->graph.log_end[tokens[i].state]);
            trellis->gamma[i] =
                later ? posterior_of(semiring, few, trellis, tokens + i, wanted->arc_counts)
                      : to_probability(semiring, over(semiring, times(semiring, tokens[i].alpha, end), ending));
            if (semiring == SCALED && (tokens[i].doubtful || end < DOUBT))
                doubtful += trellis->gamma[i];
        }
        for (int32_t i = 0; i < n_later; i++)
            trellis->sum[later[i].state] = zero(semiring);
        if (!deliver(trellis, tokens, n, first + t, wanted))
            return NAN;
        later = tokens;
        n_later = n;
    }
    return doubtful;
}

static double run_scaled_backward(Trellis *trellis, int64_t first, int64_t length, double total, const Wanted *wanted) {
    switch (trellis->few) {
    case 2:
        return run_backward(SCALED, 2, trellis, first, length, total, wanted);
    case 3:
        return run_backward(SCALED, 3, trellis, first, length, total, wanted);
    case 4:
        return run_backward(SCALED, 4, trellis, first, length, total, wanted);
    case 5:
        return run_backward(SCALED, 5, trellis, first, length, total, wanted);
    default:
        return run_backward(SCALED, 0, trellis, first, length, total, wanted);
    }
}

int trellis_forward_backward(Trellis *trellis, const EmissionScores *scores, const Batch *batch, double beam,
                             double *totals, const Wanted *wanted) {
    const bool any_wanted = wanted->posteriors || wanted->arc_counts || wanted->least_weight > 0;
    trellis->n_listed = 0;
    for (int64_t i = 0; i < batch->n_sequences; i++) {
        const int64_t first = batch->frames[i], length = batch->frames[i + 1] - first;
        double total = trellis_advance(SCALED, trellis, scores, batch, i, beam), outcome = 0;
        const bool exact = !isfinite(total) || !trellis->doubts ||
                           run_backward(SCALED, 0, trellis, first, length, total, &(Wanted){0}) < TOLERANCE;
        if (!exact)
            total = trellis_advance(LOG, trellis, scores, batch, i, beam);
        if (isfinite(total) && any_wanted)
            outcome = exact ? run_scaled_backward(trellis, first, length, total, wanted)
                            : run_backward(LOG, 0, trellis, first, length, total, wanted);
        if (isnan(total) || isnan(outcome))
            return -1;
        totals[i] = total;
    }
    return 0;
}
