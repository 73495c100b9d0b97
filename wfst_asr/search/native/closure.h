/* Follows the arcs that use no frame. Each topology passes its own `arrive`, and the compiler builds that in. */
#pragma once
#include "search/native/subgraphs.h"
#include "search/native/tokens.h"

/* A longer chain of epsilons is taken for a cycle. The limit also keeps the recursion within its stack. */
enum { MAX_EPSILON_DEPTH = 1000 };

/* The letters of a column that a token has yet to spell in this frame. An HMM token has none, and passes NULL. */
typedef struct {
    const int32_t *letter, *end;
    int32_t olabel; /* the column's, for a backpointer once its letters are spelled */
    int32_t broken; /* 1 + the place in the graph's `letters` before which it has last taken a separator as read */
} PendingLetters;

/* Does what a token that has come to a state still has to do in this frame. */
typedef void Arrive(Search *search, Token *token, const PendingLetters *pending);

/* A token that has escaped comes back to the n-gram, with no history, as it starts one of the graph's words. */
INLINE void come_back(const Search *search, Token *token) {
    if (RARELY(token->lm_state == MAY_COME_BACK)) {
        add_graph_cost(token, search->options.lm_weight * search->options.escape_cost - search->label_bonus);
        token->lm_state = 0;
    }
}

INLINE void pay_for_letter(const Search *search, Token *token, const Arc *arc) {
    float cost = arc->cost;
    if (arc->label != search->graph.separator) {
        come_back(search, token);
        cost -= search->options.letter_bonus;
    }
    add_graph_cost(token, search->options.lm_weight * cost);
}

static inline void follow_call(Search *search, const Token *caller, const Arc *arc, Arrive *arrive,
                               const PendingLetters *pending) {
    Token token = *caller;
    if (token.lm_state == MAY_COME_BACK && arc->olabel == search->options.spelling_call) {
        token.lm_state = ESCAPED;
    } else {
        come_back(search, &token);
        note_return_site(&search->graph, arc, &token.lm_state);
    }
    for (int32_t i = 0; i < search->request.n_subgraphs; i++) {
        const State *entry = entry_state(search->request.subgraphs + i, arc);
        if (entry) {
            Token inside = token;
            inside.state = entry;
            arrive(search, &inside, pending);
        }
    }
    if (arc->olabel == search->options.spelling_call) {
        Token escaped = token;
        start_spelling(search, &token);
        arrive(search, &token, pending);
        if (escape(search, &escaped))
            arrive(search, &escaped, pending);
    }
}

INLINE void follow_epsilon(Search *search, const Token *from, const Arc *arc, Arrive *arrive,
                           const PendingLetters *pending) {
    Token token = *from;
    add_graph_cost(&token, search->options.lm_weight * arc->cost);
    switch (kind_of(arc)) {
    case EPSILON:
        token.state = target_of(arc);
        if (arc->olabel != NO_OLABEL)
            add_backpointer(search, &token, arc->olabel);
        arrive(search, &token, pending);
        break;
    case WORD:
        token.state = target_of(arc);
        if (end_word(search, &token, arc->olabel, arc->olabel))
            arrive(search, &token, pending);
        break;
    case RETURN:
        if (return_to_graph(&search->graph, context_of(arc), &token.state, &token.lm_state) &&
            end_word(search, &token, arc->olabel, arc->target))
            arrive(search, &token, pending);
        break;
    case CALL:
        follow_call(search, &token, arc, arrive, pending);
        break;
    }
}

static inline void follow_epsilons(Search *search, const Token *from, Arrive *arrive, const PendingLetters *pending) {
    if (RARELY(search->epsilon_depth == MAX_EPSILON_DEPTH))
        search->status = EPSILON_CYCLE;
    search->epsilon_depth++;
    const Arc *arc = epsilons_of(from->state);
    for (const Arc *end = arc + from->state->epsilons; arc < end && search->status == OK; arc++)
        follow_epsilon(search, from, arc, arrive, pending);
    search->epsilon_depth--;
}
