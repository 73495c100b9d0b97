/* One frame of an HMM graph, whose arcs read score columns. */
#include "search/native/tokens.h"

typedef void Rest;
#include "search/native/closure.h"

static void arrive(Search *search, Token *token, const Rest *rest) {
    float outlook = search->next_best < 0 ? token->cost : INFINITY; /* it reads no column, so it has none to compare */
    if (token->cost < search->cutoff && place(search, *token, NO_MARK, outlook) && token->state->epsilons)
        follow_epsilons(search, token, rest);
}

void hmm_start(Search *search, Token token) { arrive(search, &token, NULL); }

INLINE void expand(Search *search, const Token *from, Frame frame) {
    const State *state = from->state;
    const float scale = search->options.lm_weight;
    Token token = *from;
    charge(&token, scale * state->loop);
    float outlook = token.cost + frame.outlook[state->column];
    if (outlook < search->cutoff) {
        token.cost += frame.costs[state->column];
        place(search, token, NO_MARK, outlook);
    }
    for (const Arc *arc = arcs_of(state), *end = arc + state->emitting; arc < end; arc++) {
        token = *from;
        charge(&token, scale * arc->cost);
        if (token.cost + frame.least >= search->cutoff)
            break;
        if ((outlook = token.cost + frame.outlook[arc->label]) < search->cutoff) {
            token.cost += frame.costs[arc->label];
            PREFETCH(token.state = target_of(arc));
            place(search, token, arc->mark, outlook);
        }
    }
}

/* Arcs that use no frame end words and start the next, which is costly and seldom repays a token that is far behind. */
static void end_words(Search *search) {
    const float cutoff = search->cutoff;
    const int32_t n = search->next.n;
    search->cutoff -= (1 - search->options.word_share) * search->beam;
    for (int32_t i = 0; search->network.lm && i < n; i++) {
        const Token *token = search->next.at + i;
        const Arc *arc = arcs_of(token->state) + token->state->emitting;
        if (token->cost < search->cutoff && token->state->epsilons && arc->label == WORD)
            foresee_word(search, token->lm, arc->mark);
    }
    for (int32_t i = 0; i < n; i++) {
        Token token = search->next.at[i];
        if (token.cost < search->cutoff && token.state->epsilons)
            follow_epsilons(search, &token, NULL);
    }
    if (cutoff < INFINITY) /* otherwise those arcs have only now given it a value */
        search->cutoff = cutoff;
}

void hmm_step(Search *search) {
    const Frame frame = unqueue_frame(search);
    for (const Token *token = search->current.at, *end = token + search->current.n; token < end; token++)
        if (token->cost < search->limit)
            expand(search, token, frame);
    end_words(search);
}
