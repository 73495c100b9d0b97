/* The one forward loop, which the semiring turns into the forward or the Viterbi algorithm. */
#include "hmm/native/trellis.h"

/* Carry the last frame's tokens along their arcs into `sum`. Return the number of states reached, listed in `live`. */
SPECIALISED int32_t follow_arcs(Semiring k, int32_t few, Trellis *w, const Token *tokens, int32_t n) {
    const Network net = w->net;
    const double *restrict weight = weights(k, &net);
    double *restrict sum = w->sum;
    int32_t *restrict live = w->live, n_live = 0;
    if (few) {
        double sums[FEW] = {0};
        for (int32_t i = 0; i < n; i++)
            for (int32_t to = 0; to < few; to++)
                sums[to] += tokens[i].alpha * weight[tokens[i].state * few + to];
        for (int32_t to = 0; to < few; to++)
            sum[to] = sums[to], live[to] = to;
        return few;
    }
    bool everywhere = false;
    for (int32_t i = 0; i < n; i++) {
        const double alpha = tokens[i].alpha;
        const int32_t first = net.first_arc[tokens[i].state], last = net.first_arc[tokens[i].state + 1];
        if (k == SCALED && last - first == net.n_states) { /* a full row needs no indices, and vectorises */
            const double *restrict row = weight + first;
            for (int32_t to = 0; to < net.n_states; to++)
                sum[to] += alpha * row[to];
            everywhere = true;
            continue;
        }
        for (int32_t arc = first; arc < last; arc++) {
            const int32_t to = net.target[arc];
            const double old = sum[to], arriving = times(k, alpha, weight[arc]);
            live[n_live] = to;
            n_live += old == zero(k);
            if (k == BEST)
                w->previous[to] = arriving > old ? i : w->previous[to];
            sum[to] = plus(k, old, arriving);
        }
    }
    if (everywhere)
        for (n_live = 0; n_live < net.n_states; n_live++)
            live[n_live] = n_live;
    return n_live;
}

/* Bring log-likelihoods into the semiring. Return the log of what was divided out. */
SPECIALISED double convert(Semiring k, double *values, int32_t n) {
    if (k != SCALED)
        return 0;
    double peak = -1e308;
    for (int32_t i = 0; i < n; i++)
        peak = larger(peak, values[i]);
    for (int32_t i = 0; i < n; i++)
        values[i] = from_log(k, values[i] - peak);
    return peak;
}

/* Put each live state's emission in `gamma`. Return the log of what was divided out. */
SPECIALISED double score_states(Semiring k, Trellis *w, const Scores *scores, int64_t frame, int32_t n_live) {
    const int32_t *label = w->net.label, *live = w->live;
    if (scores->table) {
        const bool ready = k == SCALED && scores->symbols;
        const int64_t row = scores->symbols ? scores->symbols[frame] : frame;
        const double *values = (ready ? scores->probabilities : scores->table) + row * w->net.n_labels;
        for (int32_t i = 0; i < n_live; i++)
            w->gamma[i] = values[label[live[i]]];
        return ready ? 0 : convert(k, w->gamma, n_live);
    }
    int32_t n = 0; /* each label is asked for once; `place` holds its index in `labels`, plus one */
    for (int32_t i = 0; i < n_live; i++) {
        const int32_t place = w->place[w->labels[n] = label[live[i]]];
        n += !place;
        w->place[label[live[i]]] = place ? place : n;
    }
    scores->fill(scores->context, frame, w->labels, n, w->score);
    const double peak = convert(k, w->score, n);
    for (int32_t i = 0; i < n_live; i++)
        w->gamma[i] = w->score[w->place[label[live[i]]] - 1];
    for (int32_t i = 0; i < n; i++)
        w->place[w->labels[i]] = 0;
    return peak;
}

/* Return the power of two that brings `x` near 1, and take its log from `shift`. It spares a division and a log. */
SPECIALISED double rescaling(double x, double *shift) {
    union { double value; uint64_t bits; } number = {larger(x, FLOOR)};
    const int64_t exponent = (int64_t)(number.bits >> 52) - 1023;
    number.bits = (uint64_t)(1023 - exponent) << 52;
    *shift += (double)exponent * 0.693147180559945309;
    return number.value;
}

/* Score the live states, and make tokens of those within the beam. Return how many, and add to `shift`. */
SPECIALISED int32_t step(Semiring k, Trellis *w, const Scores *scores, int64_t frame, int32_t n_live, double cut,
                         Token *tokens, double *shift) {
    *shift += score_states(k, w, scores, frame, n_live);
    double best = zero(k);
    for (int32_t i = 0; i < n_live; i++) {
        const double prior = w->sum[w->live[i]];
        w->gamma[i] = times(k, k == SCALED ? larger(prior, FLOOR) : prior, w->gamma[i]);
        best = larger(best, w->gamma[i]);
    }
    const double cutoff = times(k, best, cut), scale = k == SCALED ? rescaling(best, shift) : -best;
    int32_t n = 0, doubts = 0;
    for (int32_t i = 0; i < n_live; i++) {
        const int32_t state = w->live[i], kept = w->gamma[i] > cutoff, doubtful = k == SCALED && w->gamma[i] < DOUBT;
        tokens[n].state = state;
        tokens[n].previous = k == BEST ? w->previous[state] : doubtful;
        tokens[n].prior = w->sum[state];
        tokens[n].alpha = times(k, k == SCALED ? larger(w->gamma[i], FLOOR) : w->gamma[i], scale);
        n += kept;
        doubts |= kept & doubtful;
        w->sum[state] = zero(k);
    }
    w->doubts |= doubts != 0;
    if (k != SCALED)
        *shift += best;
    return n;
}

SPECIALISED double run(Semiring k, int32_t few, Trellis *w, const Scores *scores, const Batch *batch,
                       int64_t sequence, double beam) {
    const int64_t first = batch->frames[sequence], length = batch->frames[sequence + 1] - first;
    const int32_t low = batch->states ? batch->states[sequence] : 0;
    const int32_t high = batch->states ? batch->states[sequence + 1] : w->net.n_states;
    if (!trellis_reserve(&w->first_token, &w->frame_room, length + 1, sizeof *w->first_token) ||
        !trellis_reserve(&w->shift, &w->shift_room, length, sizeof *w->shift))
        return NAN;
    int32_t n_live = 0, n = 0;
    for (int32_t state = low; state < high; state++) {
        w->sum[state] = length ? from_log(k, w->net.log_start[state]) : zero(k);
        w->live[n_live] = state;
        n_live += w->sum[state] != zero(k);
    }
    const double cut = k == SCALED ? exp(-beam) : -beam;
    double shift = 0, total = zero(k);
    w->doubts = false;
    w->first_token[0] = 0;
    for (int64_t t = 0; t < length; t++) {
        if (t)
            n_live = follow_arcs(k, few, w, w->tokens + w->first_token[t - 1], n);
        const int64_t needed = w->first_token[t] + n_live + 1;
        if (needed > w->token_room && !trellis_reserve(&w->tokens, &w->token_room, needed, sizeof *w->tokens))
            return NAN;
        Token *tokens = w->tokens + w->first_token[t];
        n = few && t ? step(k, w, scores, first + t, few, cut, tokens, &shift)
                     : step(k, w, scores, first + t, n_live, cut, tokens, &shift);
        w->first_token[t + 1] = w->first_token[t] + n;
        w->shift[t] = shift;
    }
    for (int32_t i = 0; i < n; i++) {
        const Token *token = w->tokens + w->first_token[length - 1] + i;
        const double end = from_log(k, w->net.log_end[token->state]);
        w->doubts |= k == SCALED && end > 0 && end < DOUBT;
        total = plus(k, total, times(k, token->alpha, end));
    }
    return total == zero(k) ? -INFINITY : shift + (k == SCALED ? log(total) : total);
}

double trellis_advance(Semiring k, Trellis *w, const Scores *scores, const Batch *batch, int64_t sequence,
                       double beam) {
#define RUN(k, few) run(k, few, w, scores, batch, sequence, beam)
    return k == LOG ? RUN(LOG, 0) : k == BEST ? RUN(BEST, 0) : FOR_FEW(w, RUN);
}

int trellis_forward(Trellis *w, const Scores *scores, const Batch *batch, double *totals, double *log_alpha) {
    for (int64_t i = 0; i < batch->n_sequences; i++) {
        if (isnan(totals[i] = trellis_advance(LOG, w, scores, batch, i, INFINITY)))
            return -1;
        for (int64_t t = 0, frame = batch->frames[i]; frame < batch->frames[i + 1]; t++, frame++)
            for (int64_t j = w->first_token[t]; j < w->first_token[t + 1]; j++)
                log_alpha[frame * w->net.n_states + w->tokens[j].state] = w->tokens[j].alpha + w->shift[t];
    }
    return 0;
}

int trellis_viterbi(Trellis *w, const Scores *scores, const Batch *batch, double beam, double *totals, int32_t *path) {
    for (int64_t i = 0; i < batch->n_sequences; i++) {
        if (isnan(totals[i] = trellis_advance(BEST, w, scores, batch, i, beam)))
            return -1;
        if (totals[i] == -INFINITY)
            continue;
        int64_t t = batch->frames[i + 1] - batch->frames[i] - 1, place = 0;
        double best = -INFINITY;
        for (int64_t j = w->first_token[t]; j < w->first_token[t + 1]; j++) {
            const double total = w->tokens[j].alpha + w->net.log_end[w->tokens[j].state];
            if (total > best)
                best = total, place = j - w->first_token[t];
        }
        for (; t >= 0; t--) {
            const Token *token = w->tokens + w->first_token[t] + place;
            path[batch->frames[i] + t] = token->state;
            place = token->previous;
        }
    }
    return 0;
}
