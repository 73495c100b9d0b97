/* Follows the arcs that use no frame. The file that includes this defines `Rest`, what a token still has to do in this
 * frame, and `arrive`, which does it; so each topology gets its own copy, with nothing in it for the other. */
#pragma once
#include "search/native/tokens.h"

enum { MAX_DEPTH = 1000 };

static void arrive(Search *search, Token *token, const Rest *rest);

static void call(Search *search, const Token *caller, const Arc *arc, const Rest *rest) {
    Token token = *caller;
    if (!search->network.lm)
        token.lm = arc->target;
    for (int32_t i = 0; i < search->request.n_subgraphs; i++) {
        const Subgraph *subgraph = search->request.subgraphs + i;
        if (subgraph->number == arc->olabel && subgraph->entries[context_of(arc)] >= 0) {
            Token inside = token;
            inside.state = &subgraph->cells[subgraph->entries[context_of(arc)]].state;
            arrive(search, &inside, rest);
        }
    }
    if (arc->olabel == search->options.spelling_call) {
        start_spelling(search, &token);
        arrive(search, &token, rest);
    }
}

INLINE void follow(Search *search, const Token *from, const Arc *arc, const Rest *rest) {
    Token token = *from;
    charge(&token, search->options.lm_weight * arc->cost);
    switch (kind_of(arc)) {
    case EPSILON:
        token.state = target_of(arc);
        if (arc->olabel != NO_OLABEL)
            record(search, &token, arc->olabel);
        arrive(search, &token, rest);
        break;
    case WORD:
        token.state = target_of(arc);
        if (end_word(search, &token, arc->olabel, arc->olabel))
            arrive(search, &token, rest);
        break;
    case RETURN:
        if (end_subgraph(search, &token, arc->olabel, arc->target, context_of(arc)))
            arrive(search, &token, rest);
        break;
    case CALL:
        call(search, &token, arc, rest);
        break;
    }
}

static void follow_epsilons(Search *search, const Token *from, const Rest *rest) {
    if (RARELY(search->depth == MAX_DEPTH))
        search->status = EPSILON_CYCLE;
    search->depth++;
    const Arc *arc = arcs_of(from->state) + from->state->emitting;
    for (const Arc *end = arc + from->state->epsilons; arc < end && search->status == OK; arc++)
        follow(search, from, arc, rest);
    search->depth--;
}
