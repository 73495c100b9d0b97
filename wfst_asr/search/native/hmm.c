/* One frame of an HMM graph, whose arcs read score columns. */
#include "search/native/tokens.h"

typedef void Rest;
#include "search/native/closure.h"

static void arrive(Search *search, Token *token, const Rest *rest) {
    if (token->cost < search->cutoff && place(search, *token, NO_MARK) && token->state->epsilons)
        follow_epsilons(search, token, rest);
}

void hmm_start(Search *search, Token token) { arrive(search, &token, NULL); }

INLINE void expand(Search *search, const Token *from, const float *row, float top) {
    const State *state = from->state;
    const float scale = search->options.lm_weight;
    Token token = *from;
    charge(&token, scale * state->loop);
    token.cost += top - row[state->column];
    if (token.cost < search->cutoff)
        place(search, token, NO_MARK);

    for (const Arc *arc = arcs_of(state), *end = arc + state->emitting; arc < end; arc++) {
        token = *from;
        charge(&token, scale * arc->cost);
        if (token.cost >= search->cutoff)
            break;
        token.cost += top - row[arc->label];
        if (token.cost < search->cutoff) {
            PREFETCH(token.state = target_of(arc));
            place(search, token, arc->mark);
        }
    }
}

void hmm_step(Search *search, const float *row, float top) {
    for (const Token *token = search->current.at, *end = token + search->current.n; token < end; token++)
        if (token->cost < search->limit)
            expand(search, token, row, top);
    for (int32_t i = 0, n = search->next.n; i < n; i++) {
        Token token = search->next.at[i];
        if (token.state->epsilons && token.cost < search->cutoff)
            follow_epsilons(search, &token, NULL);
    }
}
