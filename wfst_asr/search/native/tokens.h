/* Puts tokens in the next frame, one for each key. */
#pragma once
#include "search/native/search.h"

INLINE void charge(Token *token, float cost) { token->cost += cost, token->graph += cost; }

INLINE void record(Search *search, Token *token, int32_t olabel) {
    if (RARELY(search->n_records == search->records_room) && !grow_records(search))
        return;
    search->records[search->n_records] =
        (Backpointer){token->trace, olabel, search->frame, token->graph, search->base + token->cost};
    token->trace = search->n_records++, token->graph = 0;
}

/* Return `cutoff`, or a lower one measured from a token in `state`, unless it has no future. A bonus that it has not
 * yet earned is left out, lest the hypotheses that must take over when a bias word fails be pruned for it. */
INLINE float cutoff_from(const Search *search, const State *state, float outlook, float cutoff) {
    float own = outlook + search->beam;
    for (int32_t i = 0; i < search->request.n_subgraphs; i++) {
        const Subgraph *subgraph = search->request.subgraphs + i;
        if ((uintptr_t)state - (uintptr_t)subgraph->cells < (size_t)subgraph->n_cells * sizeof(Cell))
            own += subgraph->credit;
    }
    return own < cutoff && settles(state) ? own : cutoff;
}

INLINE uint32_t home_of(const Search *search, const Token *token) {
    uint64_t sides = (uint64_t)(uint32_t)token->lm << 32 | (uint32_t)token->side;
    uint64_t place = (uint64_t)(uintptr_t)token->state >> 4 ^ (uint64_t)token->held << 28;
    return (uint32_t)((mix(place) + sides * 0xC2B2AE3D27D4EB4Fu) >> search->shift);
}

INLINE uint32_t slot_after(const Search *search, uint32_t slot) {
    return (slot + 1) & (uint32_t)(UINT64_MAX >> search->shift);
}

/* Offer `token` to the next frame, recording `olabel` if it is of use. Return whether it was: as the best of its key, or
 * as another way there in the lattice. `outlook` is the cost that it is pruned by. */
INLINE bool place(Search *search, Token token, int32_t olabel, float outlook) {
    if (RARELY(search->next.n == search->next.room) && !grow_tokens(search))
        return false;
    uint32_t slot = home_of(search, &token), index;
    Token *rival = NULL;
    for (; (index = search->table[slot] - search->serial) < (uint32_t)search->next.n; slot = slot_after(search, slot)) {
        Token *known = search->next.at + index;
        if ((known->state == token.state) & (known->lm == token.lm) & (known->side == token.side) &
            (known->held == token.held)) {
            rival = known;
            break;
        }
    }
    bool wins = !rival || token.cost < rival->cost;
    bool joins = rival && rival->history != token.history &&
                 fabsf(token.cost - rival->cost) < search->options.lattice_beam;
    if (!wins && !joins)
        return false;
    if (olabel != NO_OLABEL)
        record(search, &token, olabel);
    if (RARELY(joins)) {
        Token copy = token; /* so that `token` can stay in registers */
        join(search, wins ? &copy : rival, wins ? rival : &copy);
        if (!wins)
            return true;
        token = copy;
    }
    if (!rival)
        search->table[slot] = search->serial + (index = (uint32_t)search->next.n++);
    search->next.at[index] = token;
    if (RARELY(outlook + search->beam < search->cutoff))
        tighten(search, (int32_t)index, outlook);
    return true;
}
