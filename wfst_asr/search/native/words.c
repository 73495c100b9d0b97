/* What happens at the edges of words: the n-gram, the bias phrases, and words that are spelled out.
 *
 * A path may also escape from the n-gram, for any number of words. Those are spelled out at no cost and earn no
 * bonus, as if there were no language model. So the n-gram counts only where it predicts the speech for less than its
 * bonuses. */
#include "lm/native/advance.h"
#include "search/native/spans.h"
#include "search/native/subgraphs.h"
#include "search/native/tokens.h"

enum {
    MAX_SUPPRESSED_UNITS = 64, /* longer than any word */
    LM_BATCH = 64,             /* queries; more than a processor can wait for at once */
};

const State SPELLING[2] = {{0}};

static float advance_phrases(const Search *search, Token *token, int32_t word) {
    return search->request.phrases ? phrases_advance(search->request.phrases, &token->bias_state, word) : 0;
}

static void extend_history(const Search *search, Token *token, uint64_t symbol) {
    if (search->options.lattice_beam > 0)
        token->history = (uint16_t)(mix(symbol << 16 | token->history) >> 48);
}

/* No query has key 0, which is that of an empty entry. */
static uint64_t cache_key(int32_t state, int32_t word) { return ((uint64_t)state + 1) << 32 | (uint32_t)word; }

static LmCacheEntry *cache_entry(Search *search, uint64_t key) {
    return search->lm_cache + first_slot(mix(key), LM_CACHE_BITS);
}

static float cached_lm_advance(Search *search, int32_t *state, int32_t word) {
    const uint64_t key = cache_key(*state, word);
    LmCacheEntry *entry = cache_entry(search, key);
    if (entry->key != key) {
        entry->key = key;
        entry->arc.cost = lm_advance(search->graph.lm, *state, word, &entry->arc.next);
        lm_prefetch_state(search->graph.lm, entry->arc.next);
    }
    *state = entry->arc.next;
    return entry->arc.cost;
}

/* Bring what these arcs will ask of the n-gram into the cache, many at a time, so that the waits for memory overlap. */
void prefetch_word_ends(Search *search, const Candidates *ends) {
    const Candidate *end = ends->at, *last = end + ends->n;
    while (end < last) {
        int32_t states[LM_BATCH], words[LM_BATCH], n = 0;
        for (; end < last && n < LM_BATCH; end++) {
            states[n] = search->next.at[end->token].lm_state;
            words[n] = end->arc->olabel;
            const uint64_t key = cache_key(states[n], words[n]);
            n += (end->arc->label == WORD) & (cache_entry(search, key)->key != key);
        }
        for (int32_t i = 0; i < n; i++)
            lm_prefetch(search->graph.lm, states[i], words[i]);
        for (int32_t i = 0; i < n; i++)
            cached_lm_advance(search, states + i, words[i]);
    }
}

/* A word has a number for each of the result, the n-gram and the bias phrases. */
static bool pay_for_word(Search *search, Token *token, int32_t word, int32_t lm_word, int32_t bias_word) {
    float cost = -search->options.word_bonus - advance_phrases(search, token, bias_word);
    if (search->options.discounts)
        cost -= search->options.lm_weight * search->options.discounts[lm_word];
    if (RARELY(token->lm_state == ESCAPED)) {
        int32_t no_history = 0;
        if (search->graph.lm && word != search->graph.unknown_word) /* a list's entry keeps its cost */
            cost += search->options.lm_weight * cached_lm_advance(search, &no_history, lm_word);
        token->lm_state = MAY_COME_BACK;
    } else if (search->graph.lm) {
        cost += search->options.lm_weight * cached_lm_advance(search, &token->lm_state, lm_word);
    }
    add_graph_cost(token, cost);
    if (!(token->cost < search->next_cutoff))
        return false;
    extend_history(search, token, (uint64_t)word + 1);
    add_backpointer(search, token, word);
    return true;
}

bool end_word(Search *search, Token *token, int32_t word, int32_t lm_word) {
    return pay_for_word(search, token, word, lm_word, word);
}

void start_spelling(const Search *search, Token *token) {
    const float ahead = token->lm_state == ESCAPED ? 0 : search->options.unknown_ahead;
    add_graph_cost(token, search->options.lm_weight * ahead - advance_phrases(search, token, -1));
    token->state = SPELLING;
    token->bias_state = search->graph.spelling->start;
}

bool escape(const Search *search, Token *token) {
    const Options *options = &search->options;
    if (token->lm_state == ESCAPED || options->escape_cost == 0)
        return false;
    const float change = token->backpointer ? options->escape_cost : 0; /* an utterance may begin either way */
    add_graph_cost(token, options->lm_weight * (change + options->first_escaped_cost) + search->label_bonus);
    token->lm_state = ESCAPED;
    start_spelling(search, token);
    return true;
}

static const State *child_of(const State *state, int32_t letter) {
    const Arc *arc = state ? find_letter(state, letter) : NULL;
    return arc ? target_of(arc) : NULL;
}

/* Return the suppressed word that `token` has just spelled out, or -1. */
static int32_t suppressed_word(const Search *search, const Token *token) {
    const SearchGraph *graph = &search->graph;
    const Backpointer *backpointers = search->backpointers;
    int32_t columns[MAX_SUPPRESSED_UNITS], n = 0;
    for (int32_t i = token->backpointer; i > 0 && backpointers[i].olabel < 0; i = backpointers[i].previous)
        if (is_speech(graph, backpointers + i)) {
            if (n == MAX_SUPPRESSED_UNITS)
                return -1;
            columns[n++] = unit_of(backpointers + i);
        }
    const State *state = &search->request.suppressed->state;
    for (int32_t k = n - 1; k >= 0; k--)
        for (int32_t i = graph->letter_offsets[columns[k]]; i < graph->letter_offsets[columns[k] + 1]; i++)
            if (graph->letters[i] != graph->separator)
                state = child_of(state, graph->letters[i]);
    state = child_of(state, graph->separator);
    return state && state->epsilons ? epsilons_of(state)->olabel : -1;
}

static bool end_spelling(Search *search, Token *token) {
    const SearchGraph *graph = &search->graph;
    const Options *options = &search->options;
    if (token->lm_state != ESCAPED) {
        const float end = lm_advance(graph->spelling, token->bias_state, graph->spelling->end_word, &token->bias_state);
        add_graph_cost(token, options->lm_weight * (end + options->unknown_cost - options->unknown_ahead));
    }
    token->bias_state = 0;
    const int32_t bias_word = search->request.suppressed ? suppressed_word(search, token) : -1;
    return return_to_graph(graph, 0, &token->state, &token->lm_state) &&
           pay_for_word(search, token, graph->unknown_word, graph->unknown_word, bias_word);
}

bool spell_letter(Search *search, Token *token, int32_t letter) {
    const SearchGraph *graph = &search->graph;
    if (letter == graph->separator) /* an escape at the start must outlast the pause before its first word */
        return token->state == SPELLING ? token->lm_state == ESCAPED : end_spelling(search, token);
    if (token->lm_state != ESCAPED) {
        const float cost = lm_advance(graph->spelling, token->bias_state, letter, &token->bias_state);
        add_graph_cost(token, search->options.lm_weight * (cost - search->options.letter_bonus));
    }
    extend_history(search, token, (uint64_t)~letter); /* two spellings are two sentences */
    token->state = SPELLING + 1;
    return graph->separator >= 0 || end_spelling(search, token); /* with no separator, each letter is a word */
}

bool end_utterance(const Search *search, Token *token) {
    const LmAutomaton *lm = search->graph.lm;
    float cost = final_cost(token->state);
    if (lm && cost < INFINITY && !has_escaped(token))
        cost += lm_advance(lm, token->lm_state, lm->end_word, &token->lm_state);
    if (cost == INFINITY)
        return false;
    add_graph_cost(token, search->options.lm_weight * cost - advance_phrases(search, token, -1));
    return true;
}
