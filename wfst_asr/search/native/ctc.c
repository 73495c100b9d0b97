/* One frame of a CTC graph, whose arcs read letters. The blank and the repeat rule are applied here, and a column
 * spells all of its letters within its frame, so a word may be heard in any pieces. */
#include "search/native/tokens.h"

typedef struct {
    const int32_t *letter, *end;
    int32_t mark; /* the column's, recorded once its letters are spelled */
} Rest;
#include "search/native/closure.h"

static const float WIDENING = 1.6f;

/* Return the first of a state's arcs whose label is not below `letter`. */
INLINE const Arc *seek(const State *state, int32_t letter) {
    const Arc *arc = arcs_of(state);
    int32_t n = state->emitting;
    for (; n > 1; n -= n / 2)
        arc = arc[n / 2 - 1].label < letter ? arc + n / 2 : arc;
    return arc;
}

INLINE void read_letter(Search *search, const Token *from, Rest rest) {
    int32_t letter = *rest.letter++;
    const State *state = from->state;
    if (state == SPELLING || state == SPELLING + 1) {
        Token token = *from;
        if (spell(search, &token, letter))
            arrive(search, &token, &rest);
        return;
    }
    const Arc *end = arcs_of(state) + state->emitting;
    for (const Arc *arc = seek(state, letter); arc < end && arc->label == letter; arc++) {
        Token token = *from;
        charge(&token, search->options.lm_weight * arc->cost);
        token.state = target_of(arc);
        if (token.cost < search->cutoff)
            arrive(search, &token, &rest);
    }
}

static void arrive(Search *search, Token *token, const Rest *rest) {
    if (!(token->cost < search->cutoff))
        return;
    if (rest->letter < rest->end)
        read_letter(search, token, *rest);
    else if (token->state->loop == 0 && !place(search, *token, rest->mark, token->cost))
        return;
    if (token->state->epsilons)
        follow_epsilons(search, token, rest);
}

void ctc_start(Search *search, Token token) {
    token.held = (uint16_t)search->network.blank;
    arrive(search, &token, &(Rest){.mark = NO_MARK});
}

INLINE void expand(Search *search, const Token *from) {
    const Network *network = &search->network;
    for (const Label *label = search->labels, *end = label + search->n_labels; label < end; label++) {
        Token token = *from;
        token.cost += label->cost;
        if (token.cost >= search->cutoff)
            break;
        token.held = (uint16_t)label->column;
        const int32_t *offsets = network->letter_offsets + label->column;
        if (token.held == from->held)
            place(search, token, NO_MARK, token.cost);
        else if (offsets[0] == offsets[1])
            place(search, token, FIRST_UNIT - label->column, token.cost);
        else
            read_letter(search, &token,
                        (Rest){network->letters + offsets[0], network->letters + offsets[1], FIRST_UNIT - label->column});
    }
}

void ctc_step(Search *search) {
    const Token *token = search->current.at, *end = token + search->current.n;
    expand(search, token);
    /* The columns were listed for a best token that can use the best of them. If it cannot, more are within the beam. */
    float room = search->cutoff - token->cost;
    if (RARELY(room > WIDENING * search->beam))
        list_labels(search, room), expand(search, token);
    while (++token < end)
        if (token->cost < search->limit)
            expand(search, token);
}
