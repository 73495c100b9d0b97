/* Bounds a frame's work by `max_active`, whatever its scores are: a beam alone prunes nothing if they are all alike. */
#include "common/select.h"
#include "search/native/search.h"

enum { UNCROWDED = 500 }; /* tokens; the default beams and `narrowing` were tuned with it, and graphs store those */

/* Once `max_active` has set a cutoff, the next beam is a little wider than what was kept, or it could never widen
 * again. Kaldi's `beam_delta` does the same. Tokens that tie would leave it no width at all. */
static const float BEAM_REGROWTH = 1.05f, LEAST_BEAM_SHARE = 0.01f;

/* In frames' worth of work: a burst of the first size changes nothing, and each further one of the second size divides
 * `max_active` by one more. */
enum { FREE_DEBT = 8, DEBT_STEP = 2 };

/* What a token costs in time varies a hundredfold, with the letters that its labels spell before they fail. So the
 * number of tokens falls until a frame takes about `crowd_size` arcs. */
static void adapt_max_active(Search *search) {
    const int64_t allowed = crowd_size(search);
    search->work_debt = search->work_debt > allowed ? search->work_debt - allowed : 0;
    search->max_active = search->options.max_active;
    const int64_t overdue = search->work_debt - FREE_DEBT * allowed;
    if (RARELY(overdue > 0))
        search->max_active = max_int(1, (int32_t)(search->max_active / (1 + (double)overdue / (DEBT_STEP * allowed))));
}

static bool reserve_ranking(Search *search, int64_t n) {
    return check_memory(search, RESERVE(search->ranking, search->ranking_capacity, n));
}

/* An HMM token may be only passing through its state. */
INLINE bool is_active(const Search *search, const Token *token, float cutoff) {
    return token->cost < cutoff && (is_ctc(&search->graph) || has_future(token->state));
}

/* Return a cutoff, no higher than `cutoff`, that leaves `max_active` tokens active at most. A token that ties with the
 * last of them has its cost raised to that cutoff, which is the next float up. */
static float token_cutoff(Search *search, const Tokens *tokens, float cutoff) {
    if (!reserve_ranking(search, tokens->n))
        return cutoff;
    int32_t n = 0;
    for (const Token *token = tokens->at; token < tokens->at + tokens->n; token++) {
        search->ranking[n] = token->cost;
        n += is_active(search, token, cutoff);
    }
    if (n <= search->max_active)
        return cutoff;
    Selection best = select_least(search->ranking, n, search->max_active);
    cutoff = nextafterf(best.greatest, INFINITY);
    for (Token *token = tokens->at; token < tokens->at + tokens->n; token++)
        if (token->cost == best.greatest && is_active(search, token, cutoff) && !is_selected(&best, token->cost))
            token->cost = cutoff;
    return cutoff;
}

void prune_current(Search *search) {
    const int32_t n = search->current.n;
    adapt_max_active(search);
    search->current_cutoff = search->next_cutoff;
    search->beam = search->options.beam;
    if (n > UNCROWDED)
        search->beam *= powf((float)UNCROWDED / (float)n, search->options.narrowing);
    if (RARELY(n > search->max_active)) {
        search->current_cutoff = token_cutoff(search, &search->current, search->current_cutoff);
        const float kept = BEAM_REGROWTH * (search->current_cutoff - search->current.at->cost);
        search->beam = fminf(search->beam, fmaxf(kept, LEAST_BEAM_SHARE * search->options.beam));
    }
}

void prune_next(Search *search) {
    search->next_cutoff = token_cutoff(search, &search->next, search->next_cutoff);
    search->prune_next_at = (int64_t)search->next.n + crowd_size(search) / 2;
}

float prune_candidates(Search *search, Candidates *candidates, float cutoff) {
    const int32_t n = candidates->n;
    if (!reserve_ranking(search, n))
        return cutoff;
    for (int32_t i = 0; i < n; i++)
        search->ranking[i] = candidates->at[i].cost;
    Selection best = select_least(search->ranking, n, (int32_t)(crowd_size(search) / 2));
    candidates->n = 0;
    for (int32_t i = 0; i < n; i++) {
        candidates->at[candidates->n] = candidates->at[i];
        candidates->n += is_selected(&best, candidates->at[i].cost);
    }
    return fminf(cutoff, nextafterf(best.greatest, INFINITY));
}

/* Each token tries each label. So a full frame has LABELS_PER_TOKEN, and fewer tokens may have more. */
int32_t prune_labels(Search *search, Label *labels, int32_t n) {
    const int32_t max_active = search->max_active;
    const int32_t n_tokens = min_int(max_int(search->current.n, LABELS_PER_TOKEN), max_active);
    const int64_t n_wanted = (int64_t)max_active * LABELS_PER_TOKEN / n_tokens - 1; /* the blank is one more */
    if (n <= n_wanted || !reserve_ranking(search, n))
        return n;
    for (int32_t i = 0; i < n; i++)
        search->ranking[i] = labels[i].cost;
    Selection best = select_least(search->ranking, n, (int32_t)n_wanted);
    int32_t n_kept = 0;
    for (int32_t i = 0; i < n; i++) {
        labels[n_kept] = labels[i];
        n_kept += is_selected(&best, labels[i].cost);
    }
    return n_kept;
}
