/* The backward pass, on posteriors rather than likelihoods, so that it needs no emissions and cannot overflow:
 * gamma[t][i] = alpha[t][i] * sum over j of a[i][j] * gamma[t + 1][j] / prior[t + 1][j]. */
#include "hmm/native/trellis.h"

#define NEGLIGIBLE 1e-100 /* a posterior below this is 0, which keeps slow denormal numbers out */
#define TOLERANCE 1e-13   /* the share of paths that may pass through doubtful tokens */

SPECIALISED double to_probability(Semiring k, double x) { return k == SCALED ? x : x > -230 ? exp(x) : 0; }

/* Return the token's posterior, given the next frame's ratios in `sum`, and add its arcs' to `counts`. */
SPECIALISED double pull(Semiring k, int32_t few, const Trellis *w, const Token *token, double *restrict counts) {
    const int32_t first = few ? few * token->state : w->net.first_arc[token->state];
    const int32_t n = few ? few : w->net.first_arc[token->state + 1] - first;
    const double *restrict weight = weights(k, &w->net) + first, *restrict ratio = w->sum, alpha = token->alpha;
    const int32_t *target = w->net.target + first;
    double total = 0;
    int32_t j = 0;
    if (k == SCALED && !few && n == w->net.n_states && counts) {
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
        const double flow = to_probability(k, times(k, times(k, alpha, weight[j]), ratio[few ? j : target[j]]));
        if (counts)
            counts[first + j] += flow;
        total += flow;
    }
    return total;
}

/* Hand over one frame's posteriors, which are in `gamma` in the order of its tokens. */
SPECIALISED bool deliver(Trellis *w, const Token *tokens, int32_t n, int64_t frame, const Wanted *wanted) {
    if (wanted->posteriors)
        for (int32_t i = 0; i < n; i++)
            wanted->posteriors[frame * w->net.n_labels + w->net.label[tokens[i].state]] += w->gamma[i];
    if (wanted->least_weight <= 0)
        return true;
    if (!trellis_reserve(&w->listed, &w->listed_room, w->n_listed + n, sizeof *w->listed))
        return false;
    for (int32_t i = 0; i < n; i++)
        w->mass[w->net.label[tokens[i].state]] += w->gamma[i];
    for (int32_t i = 0; i < n; i++) {
        const int32_t label = w->net.label[tokens[i].state];
        w->listed[w->n_listed] = (Posterior){(int32_t)frame, label, (float)w->mass[label]};
        w->n_listed += w->mass[label] >= wanted->least_weight;
        w->mass[label] = 0;
    }
    return true;
}

/* Go back over the trellis. Return the posterior mass of doubtful tokens, or NaN if memory ran out. */
SPECIALISED double retreat(Semiring k, int32_t few, Trellis *w, int64_t first, int64_t length, double total,
                           const Wanted *wanted) {
    const double log_ending = total - w->shift[length - 1], ending = k == SCALED ? exp(log_ending) : log_ending;
    const Token *later = NULL;
    int32_t n_later = 0;
    double doubtful = 0;
    for (int64_t t = length - 1; t >= 0; t--) {
        const Token *tokens = w->tokens + w->first_token[t];
        const int32_t n = (int32_t)(w->first_token[t + 1] - w->first_token[t]);
        for (int32_t i = 0; i < n_later; i++)
            if (w->gamma[i] > NEGLIGIBLE)
                w->sum[later[i].state] = over(k, k == SCALED ? w->gamma[i] : log(w->gamma[i]), later[i].prior);
        for (int32_t i = 0; i < n; i++) {
            const double end = later ? 1 : from_log(k, w->net.log_end[tokens[i].state]);
            w->gamma[i] = later ? pull(k, few, w, tokens + i, wanted->arc_counts)
                                : to_probability(k, over(k, times(k, tokens[i].alpha, end), ending));
            if (k == SCALED && (tokens[i].doubtful || end < DOUBT))
                doubtful += w->gamma[i];
        }
        for (int32_t i = 0; i < n_later; i++)
            w->sum[later[i].state] = zero(k);
        if (!deliver(w, tokens, n, first + t, wanted))
            return NAN;
        later = tokens, n_later = n;
    }
    return doubtful;
}

int trellis_forward_backward(Trellis *w, const Scores *scores, const Batch *batch, double beam, double *totals,
                             const Wanted *wanted) {
    const bool any_wanted = wanted->posteriors || wanted->arc_counts || wanted->least_weight > 0;
    w->n_listed = 0;
    for (int64_t i = 0; i < batch->n_sequences; i++) {
        const int64_t first = batch->frames[i], length = batch->frames[i + 1] - first;
        double total = trellis_advance(SCALED, w, scores, batch, i, beam), outcome = 0;
        const bool exact =
            !isfinite(total) || !w->doubts || retreat(SCALED, 0, w, first, length, total, &(Wanted){0}) < TOLERANCE;
        if (!exact)
            total = trellis_advance(LOG, w, scores, batch, i, beam);
#define RETREAT(k, few) retreat(k, few, w, first, length, total, wanted)
        if (isfinite(total) && any_wanted)
            outcome = exact ? FOR_FEW(w, RETREAT) : RETREAT(LOG, 0);
        if (isnan(total) || isnan(outcome))
            return -1;
        totals[i] = total;
    }
    return 0;
}
