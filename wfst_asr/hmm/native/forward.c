/* The one forward loop, which the semiring turns into the forward or the Viterbi algorithm. */
#include "hmm/native/trellis.h"

/* Carry the last frame's tokens along their arcs into `sum`. Return the number of states reached, listed in `live`. */
INLINE int32_t follow_arcs(Semiring semiring, int32_t few, Trellis *trellis, const TrellisToken *tokens, int32_t n) {
    const HmmGraph graph = trellis->graph;
    const double *restrict weight = weights(semiring, &graph);
    double *restrict sum = trellis->sum;
    int32_t *restrict live = trellis->live, n_live = 0;
    if (few) {
        double sums[FEW] = {0};
        for (int32_t i = 0; i < n; i++)
            for (int32_t to = 0; to < few; to++)
                sums[to] += tokens[i].alpha * weight[tokens[i].state * few + to];
        for (int32_t to = 0; to < few; to++) {
            sum[to] = sums[to];
            live[to] = to;
        }
        return few;
    }
    bool everywhere = false;
    for (int32_t i = 0; i < n; i++) {
        const double alpha = tokens[i].alpha;
        const int32_t first = graph.first_arc[tokens[i].state], last = graph.first_arc[tokens[i].state + 1];
        if (semiring == SCALED && last - first == graph.n_states) { /* a full row needs no indices, and vectorises */
            const double *restrict row = weight + first;
            for (int32_t to = 0; to < graph.n_states; to++)
                sum[to] += alpha * row[to];
            everywhere = true;
            continue;
        }
        for (int32_t arc = first; arc < last; arc++) {
            const int32_t to = graph.target[arc];
            const double old = sum[to], arriving = times(semiring, alpha, weight[arc]);
            live[n_live] = to;
            n_live += old == zero(semiring);
            if (semiring == BEST)
                trellis->previous[to] = arriving > old ? i : trellis->previous[to];
            sum[to] = plus(semiring, old, arriving);
        }
    }
    if (everywhere)
        for (n_live = 0; n_live < graph.n_states; n_live++)
            live[n_live] = n_live;
    return n_live;
}

/* Bring log-likelihoods into the semiring. Return the log of what was divided out. */
INLINE double to_semiring(Semiring semiring, double *values, int32_t n) {
    if (semiring != SCALED)
        return 0;
    double peak = -1e308; /* finite, so that no difference is NaN */
    for (int32_t i = 0; i < n; i++)
        peak = max_double(peak, values[i]);
    for (int32_t i = 0; i < n; i++)
        values[i] = from_log(semiring, values[i] - peak);
    return peak;
}

/* Put each live state's emission in `gamma`. Return the log of what was divided out. */
INLINE double score_states(Semiring semiring, Trellis *trellis, const EmissionScores *scores, int64_t frame,
                           int32_t n_live) {
    const int32_t *label = trellis->graph.label, *live = trellis->live;
    if (scores->table) {
        const bool ready = semiring == SCALED && scores->symbols;
        const int64_t row = scores->symbols ? scores->symbols[frame] : frame;
        const double *values = (ready ? scores->probabilities : scores->table) + row * trellis->graph.n_labels;
        for (int32_t i = 0; i < n_live; i++)
            trellis->gamma[i] = values[label[live[i]]];
        return ready ? 0 : to_semiring(semiring, trellis->gamma, n_live);
    }
    int32_t n = 0; /* each label is asked for once; `place` holds its index in `labels`, plus one */
    for (int32_t i = 0; i < n_live; i++) {
        trellis->labels[n] = label[live[i]];
        const int32_t place = trellis->place[label[live[i]]];
        n += !place;
        trellis->place[label[live[i]]] = place ? place : n;
    }
    scores->fill(scores->context, frame, trellis->labels, n, trellis->score);
    const double peak = to_semiring(semiring, trellis->score, n);
    for (int32_t i = 0; i < n_live; i++)
        trellis->gamma[i] = trellis->score[trellis->place[label[live[i]]] - 1];
    for (int32_t i = 0; i < n; i++)
        trellis->place[trellis->labels[i]] = 0;
    return peak;
}

/* Return the power of two that brings `x` near 1, and take its log from `shift`. It spares a division and a log. */
INLINE double rescaling(double x, double *shift) {
    union {
        double value;
        uint64_t bits;
    } number = {max_double(x, FLOOR)};
    const int64_t exponent = (int64_t)(number.bits >> 52) - 1023;
    number.bits = (uint64_t)(1023 - exponent) << 52;
    *shift += (double)exponent * 0.693147180559945309;
    return number.value;
}

/* Score the live states, and make tokens of those within the beam. Return how many, and add to `shift`. */
INLINE int32_t make_tokens(Semiring semiring, Trellis *trellis, const EmissionScores *scores, int64_t frame,
                           int32_t n_live, double cut, TrellisToken *tokens, double *shift) {
    *shift += score_states(semiring, trellis, scores, frame, n_live);
    double best = zero(semiring);
    for (int32_t i = 0; i < n_live; i++) {
        const double prior = trellis->sum[trellis->live[i]];
        trellis->gamma[i] = times(semiring, semiring == SCALED ? max_double(prior, FLOOR) : prior, trellis->gamma[i]);
        best = max_double(best, trellis->gamma[i]);
    }
    const double cutoff = times(semiring, best, cut), scale = semiring == SCALED ? rescaling(best, shift) : -best;
    int32_t n = 0, doubts = 0;
    for (int32_t i = 0; i < n_live; i++) {
        const int32_t state = trellis->live[i];
        const int32_t kept = trellis->gamma[i] > cutoff;
        const int32_t doubtful = semiring == SCALED && trellis->gamma[i] < DOUBT;
        tokens[n].state = state;
        tokens[n].previous = semiring == BEST ? trellis->previous[state] : doubtful;
        tokens[n].prior = trellis->sum[state];
        tokens[n].alpha =
            times(semiring, semiring == SCALED ? max_double(trellis->gamma[i], FLOOR) : trellis->gamma[i], scale);
        n += kept;
        doubts |= kept & doubtful;
        trellis->sum[state] = zero(semiring);
    }
    trellis->doubts |= doubts != 0;
    if (semiring != SCALED)
        *shift += best;
    return n;
}

INLINE double run_forward(Semiring semiring, int32_t few, Trellis *trellis, const EmissionScores *scores,
                          const Batch *batch, int64_t sequence, double beam) {
    const int64_t first = batch->frames[sequence], length = batch->frames[sequence + 1] - first;
    const int32_t low = batch->states ? batch->states[sequence] : 0;
    const int32_t high = batch->states ? batch->states[sequence + 1] : trellis->graph.n_states;
    if (!RESERVE(trellis->first_token, trellis->frame_capacity, length + 1) ||
        !RESERVE(trellis->shift, trellis->shift_capacity, length))
        return NAN;
    int32_t n_live = 0, n = 0;
    for (int32_t state = low; state < high; state++) {
        trellis->sum[state] = length ? from_log(semiring, trellis->graph.log_start[state]) : zero(semiring);
        trellis->live[n_live] = state;
        n_live += trellis->sum[state] != zero(semiring);
    }
    const double cut = semiring == SCALED ? exp(-beam) : -beam;
    double shift = 0, total = zero(semiring);
    trellis->doubts = false;
    trellis->first_token[0] = 0;
    for (int64_t t = 0; t < length; t++) {
        if (t)
            n_live = follow_arcs(semiring, few, trellis, trellis->tokens + trellis->first_token[t - 1], n);
        const int64_t needed = trellis->first_token[t] + n_live + 1;
        if (!RESERVE(trellis->tokens, trellis->token_capacity, needed))
            return NAN;
        TrellisToken *tokens = trellis->tokens + trellis->first_token[t];
        n = few && t ? make_tokens(semiring, trellis, scores, first + t, few, cut, tokens, &shift)
                     : make_tokens(semiring, trellis, scores, first + t, n_live, cut, tokens, &shift);
        trellis->first_token[t + 1] = trellis->first_token[t] + n;
        trellis->shift[t] = shift;
    }
    for (int32_t i = 0; i < n; i++) {
        const TrellisToken *token = trellis->tokens + trellis->first_token[length - 1] + i;
        const double end = from_log(semiring, trellis->graph.log_end[token->state]);
        trellis->doubts |= semiring == SCALED && end > 0 && end < DOUBT;
        total = plus(semiring, total, times(semiring, token->alpha, end));
    }
    return total == zero(semiring) ? -INFINITY : shift + (semiring == SCALED ? log(total) : total);
}

double trellis_advance(Semiring semiring, Trellis *trellis, const EmissionScores *scores, const Batch *batch,
                       int64_t sequence, double beam) {
    if (semiring == LOG)
        return run_forward(LOG, 0, trellis, scores, batch, sequence, beam);
    if (semiring == BEST)
        return run_forward(BEST, 0, trellis, scores, batch, sequence, beam);
    switch (trellis->few) {
    case 2:
        return run_forward(SCALED, 2, trellis, scores, batch, sequence, beam);
    case 3:
        return run_forward(SCALED, 3, trellis, scores, batch, sequence, beam);
    case 4:
        return run_forward(SCALED, 4, trellis, scores, batch, sequence, beam);
    case 5:
        return run_forward(SCALED, 5, trellis, scores, batch, sequence, beam);
    default:
        return run_forward(SCALED, 0, trellis, scores, batch, sequence, beam);
    }
}

int trellis_forward(Trellis *trellis, const EmissionScores *scores, const Batch *batch, double *totals,
                    double *log_alpha) {
    for (int64_t i = 0; i < batch->n_sequences; i++) {
        totals[i] = trellis_advance(LOG, trellis, scores, batch, i, INFINITY);
        if (isnan(totals[i]))
            return -1;
        for (int64_t t = 0; t < batch->frames[i + 1] - batch->frames[i]; t++) {
            double *row = log_alpha + (batch->frames[i] + t) * trellis->graph.n_states;
            for (int64_t j = trellis->first_token[t]; j < trellis->first_token[t + 1]; j++)
                row[trellis->tokens[j].state] = trellis->tokens[j].alpha + trellis->shift[t];
        }
    }
    return 0;
}

int trellis_viterbi(Trellis *trellis, const EmissionScores *scores, const Batch *batch, double beam, double *totals,
                    int32_t *path) {
    for (int64_t i = 0; i < batch->n_sequences; i++) {
        totals[i] = trellis_advance(BEST, trellis, scores, batch, i, beam);
        if (isnan(totals[i]))
            return -1;
        if (totals[i] == -INFINITY)
            continue;
        int64_t t = batch->frames[i + 1] - batch->frames[i] - 1, place = 0;
        double best = -INFINITY;
        for (int64_t j = trellis->first_token[t]; j < trellis->first_token[t + 1]; j++) {
            const double total = trellis->tokens[j].alpha + trellis->graph.log_end[trellis->tokens[j].state];
            if (total > best) {
                best = total;
                place = j - trellis->first_token[t];
            }
        }
        for (; t >= 0; t--) {
            const TrellisToken *token = trellis->tokens + trellis->first_token[t] + place;
            path[batch->frames[i] + t] = token->state;
            place = token->previous;
        }
    }
    return 0;
}
