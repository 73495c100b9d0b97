/* One frame of a CTC graph, whose arcs read letters. The blank and the repeat rule are applied here, and a column
 * spells all of its letters within its frame, so a word may be heard in any pieces. */
#include "search/native/tokens.h"

typedef struct {
    const int32_t *letter, *end;
    int32_t olabel; /* the column's, recorded once its letters are spelled */
} Rest;
#include "search/native/closure.h"

static const float WIDENING = 1.6f;
enum { LETTER_BINS = 32, CROWD = 8, FEW_LABELS = 4 };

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
    else if (token->state->loop == 0 && !place(search, *token, rest->olabel, token->cost))
        return;
    if (token->state->epsilons)
        follow_epsilons(search, token, rest);
}

void ctc_start(Search *search, Token token) {
    token.held = (uint16_t)search->network.blank;
    arrive(search, &token, &(Rest){.olabel = NO_OLABEL});
}

/* Return false if the column is too dear, as all after it are. */
INLINE bool try_column(Search *search, const Token *from, const Label *label) {
    const SearchGraph *network = &search->network;
    Token token = *from;
    token.cost += label->cost;
    if (token.cost >= search->cutoff)
        return false;
    token.held = (uint16_t)label->column;
    const int32_t *offsets = network->letter_offsets + label->column;
    if (token.held == from->held)
        place(search, token, NO_OLABEL, token.cost);
    else if (offsets[0] == offsets[1])
        place(search, token, FIRST_UNIT - label->column, token.cost);
    else
        read_letter(search, &token,
                    (Rest){network->letters + offsets[0], network->letters + offsets[1], FIRST_UNIT - label->column});
    return true;
}

INLINE void expand(Search *search, const Token *from) {
    for (const Label *label = search->labels, *end = label + search->n_labels; label < end; label++)
        if (!try_column(search, from, label))
            break;
}

/* Columns fall into bins by their first letters. Bin 0 has those that spell nothing. */
INLINE int32_t bin_of_letter(int32_t letter) { return 1 + (letter & (LETTER_BINS - 1)); }

INLINE int32_t bin_of_column(const SearchGraph *network, int32_t column) {
    const int32_t *offsets = network->letter_offsets + column;
    return offsets[0] == offsets[1] ? 0 : bin_of_letter(network->letters[offsets[0]]);
}

/* Most states have an arc or two, so in a frame of many columns each token picks out the few that it can use. */
static void expand_crowd(Search *search, const Token *token, const Token *end) {
    uint32_t bins[1 + LETTER_BINS] = {0}; /* a bit for each label */
    for (int32_t i = 0; i < search->n_labels; i++)
        bins[bin_of_column(&search->network, search->labels[i].column)] |= 1u << i;
    for (; token < end; token++) {
        if (!(token->cost < search->limit))
            continue;
        const State *state = token->state;
        uint32_t usable = bins[0] | bins[bin_of_column(&search->network, token->held)];
        for (int32_t i = 0; i < state->emitting; i++)
            usable |= bins[bin_of_letter(arcs_of(state)[i].label)];
        if (state == SPELLING || state == SPELLING + 1)
            usable = UINT32_MAX >> (32 - search->n_labels);
        while (usable && try_column(search, token, search->labels + lowest_bit(usable)))
            usable &= usable - 1;
    }
}

void ctc_step(Search *search) {
    const Token *token = search->current.at, *end = token + search->current.n;
    expand(search, token);
    /* The columns were listed for a best token that can use the best of them. If it cannot, more are within the beam. */
    float listed = search->options.label_share * search->beam;
    float room = search->cutoff - token->cost - search->beam + listed;
    if (RARELY(room > WIDENING * listed))
        list_labels(search, room), expand(search, token);
    if (search->current.n > CROWD && search->n_labels > FEW_LABELS && search->n_labels <= 32)
        expand_crowd(search, token + 1, end);
    else
        while (++token < end)
            if (token->cost < search->limit)
                expand(search, token);
}
