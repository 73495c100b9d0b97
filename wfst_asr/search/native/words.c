/* What happens at the edges of words: the n-gram, the bias phrases, and words that are spelled out. */
#include "lm/native/advance.h"
#include "search/native/tokens.h"

enum { MAX_SUPPRESSED_UNITS = 64, QUESTIONS = 64 };

const State SPELLING[2] = {{0}};

static float advance_phrases(const Search *search, Token *token, int32_t word) {
    return search->request.phrases ? phrases_advance(search->request.phrases, &token->side, word) : 0;
}

/* No answer has key 0, which is that of an empty place. */
static uint64_t key_of(int32_t state, int32_t word) { return ((uint64_t)state + 1) << 32 | (uint32_t)word; }

static Answer *answer_for(Search *search, uint64_t key) { return search->answers + (mix(key) >> (64 - ANSWER_BITS)); }

static float ask_lm(Search *search, int32_t *state, int32_t word) {
    uint64_t key = key_of(*state, word);
    Answer *answer = answer_for(search, key);
    if (answer->key != key) {
        answer->key = key, answer->arc.cost = lm_advance(search->network.lm, *state, word, &answer->arc.next);
        lm_prefetch_state(search->network.lm, answer->arc.next);
    }
    *state = answer->arc.next;
    return answer->arc.cost;
}

/* Fetch the answers that these steps will want, many at a time, so that the waits for memory overlap. */
void foresee_words(Search *search, const Steps *ends) {
    for (const Step *end = ends->at, *last = end + ends->n; end < last;) {
        int32_t states[QUESTIONS], words[QUESTIONS], n = 0;
        for (; end < last && n < QUESTIONS; end++) {
            uint64_t key = key_of(states[n] = search->next.at[end->token].lm, words[n] = end->arc->olabel);
            n += (end->arc->label == WORD) & (answer_for(search, key)->key != key);
        }
        for (int32_t i = 0; i < n; i++)
            lm_prefetch(search->network.lm, states[i], words[i]);
        for (int32_t i = 0; i < n; i++)
            ask_lm(search, states + i, words[i]);
    }
}

/* `matched` is the word as the bias phrases know it. */
static bool pay_for_word(Search *search, Token *token, int32_t word, int32_t lm_word, int32_t matched) {
    float cost = -search->options.word_bonus - advance_phrases(search, token, matched);
    if (search->network.lm)
        cost += search->options.lm_weight * ask_lm(search, &token->lm, lm_word);
    charge(token, cost);
    if (!(token->cost < search->cutoff))
        return false;
    if (search->options.lattice_beam > 0)
        token->history = (uint16_t)(mix(((uint64_t)word + 1) << 16 | token->history) >> 48);
    record(search, token, word);
    return true;
}

bool end_word(Search *search, Token *token, int32_t word, int32_t lm_word) {
    return pay_for_word(search, token, word, lm_word, word);
}

static bool return_to_graph(const SearchGraph *network, Token *token, int32_t context) {
    int32_t site = network->lm ? 0 : token->lm, offset = network->returns[(int64_t)site * network->n_contexts + context];
    if (offset < 0)
        return false;
    token->state = &network->cells[offset].state;
    if (!network->lm)
        token->lm = 0;
    return true;
}

bool end_subgraph(Search *search, Token *token, int32_t word, int32_t lm_word, int32_t context) {
    return return_to_graph(&search->network, token, context) && end_word(search, token, word, lm_word);
}

void start_spelling(const Search *search, Token *token) {
    charge(token, search->options.lm_weight * search->options.unknown_ahead - advance_phrases(search, token, -1));
    token->state = SPELLING, token->side = search->network.spelling->start;
}

static const State *child_of(const State *state, int32_t letter) {
    for (int32_t i = 0; state && i < state->emitting; i++)
        if (arcs_of(state)[i].label == letter)
            return target_of(arcs_of(state) + i);
    return NULL;
}

/* Return the suppressed word that `token` has just spelled out, or -1. */
static int32_t suppressed_word(const Search *search, const Token *token) {
    const SearchGraph *network = &search->network;
    int32_t columns[MAX_SUPPRESSED_UNITS], n = 0;
    for (int32_t r = token->trace; r > 0 && search->records[r].olabel < 0; r = search->records[r].previous)
        if (search->records[r].olabel <= FIRST_UNIT && !network->is_silence[FIRST_UNIT - search->records[r].olabel]) {
            if (n == MAX_SUPPRESSED_UNITS)
                return -1;
            columns[n++] = FIRST_UNIT - search->records[r].olabel;
        }
    const State *state = &search->request.suppressed->state;
    while (n--)
        for (int32_t i = network->letter_offsets[columns[n]]; i < network->letter_offsets[columns[n] + 1]; i++)
            state = network->letters[i] == network->separator ? state : child_of(state, network->letters[i]);
    state = child_of(state, network->separator);
    return state && state->epsilons ? arcs_of(state)[state->emitting].olabel : -1;
}

bool spell(Search *search, Token *token, int32_t letter) {
    const SearchGraph *network = &search->network;
    const Options *options = &search->options;
    if (letter != network->separator) {
        charge(token, options->lm_weight * lm_advance(network->spelling, token->side, letter, &token->side));
        if (options->lattice_beam > 0) /* two spellings are two sentences */
            token->history = (uint16_t)(mix((uint64_t)~letter << 16 | token->history) >> 48);
        token->state = SPELLING + 1;
        if (network->separator >= 0) /* with none, each letter is a word */
            return true;
    } else if (token->state == SPELLING) {
        return false;
    }
    float end = lm_advance(network->spelling, token->side, network->spelling->end_word, &token->side);
    charge(token, options->lm_weight * (end + options->unknown_cost - options->unknown_ahead));
    token->side = 0;
    int32_t matched = search->request.suppressed ? suppressed_word(search, token) : -1;
    return return_to_graph(network, token, 0) &&
           pay_for_word(search, token, network->unknown_word, network->unknown_word, matched);
}

bool end_utterance(const Search *search, Token *token) {
    const LmAutomaton *lm = search->network.lm;
    const Arc *arcs = arcs_of(token->state) + token->state->emitting;
    float cost = INFINITY;
    for (int32_t i = 0; i < token->state->epsilons; i++)
        if (arcs[i].label == FINAL)
            cost = fminf(cost, arcs[i].cost);
    if (lm && cost < INFINITY)
        cost += lm_advance(lm, token->lm, lm->end_word, &token->lm);
    if (cost == INFINITY)
        return false;
    charge(token, search->options.lm_weight * cost - advance_phrases(search, token, -1));
    return true;
}
