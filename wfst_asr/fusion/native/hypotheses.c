/* The arcs mean what they do in the search. But the letters are certain here, so a word is spelled out only once the
 * graph has no arc for it, and its letters cost the same each: the network is its own model of spelling. */
#include "fusion/native/hypotheses.h"

#include "lm/native/advance.h"
#include "search/native/subgraphs.h"

enum {
    MAX_SPACES = 5,    /* and marks of punctuation, in a row in a closed graph: or a model could write for ever */
    MAX_EPSILONS = 16, /* a longer chain is taken for a cycle */
};

const State WILDCARD_STATE = {0}, SPELLED_STATE = {0};

static void keep(Hypotheses *kept, const FusionHypothesis *offered) {
    FusionHypothesis *worst = kept->at;
    for (FusionHypothesis *known = kept->at; known < kept->at + kept->n; known++) {
        if (known->state == offered->state && known->lm_state == offered->lm_state &&
            known->bias_state == offered->bias_state) {
            if (offered->cost < known->cost)
                *known = *offered;
            return;
        }
        worst = known->cost > worst->cost ? known : worst;
    }
    if (kept->n < MAX_HYPOTHESES)
        kept->at[kept->n++] = *offered;
    else if (offered->cost < worst->cost)
        *worst = *offered;
}

/* Pay the n-gram for `lm_word`, and the bias phrases for `word`. */
static void pay_for_word(const FusionGraph *language, FusionHypothesis *h, int32_t word, int32_t lm_word) {
    if (language->graph.lm)
        h->cost += language->weight * lm_advance(language->graph.lm, h->lm_state, lm_word, &h->lm_state);
    if (language->request->phrases)
        h->cost -= phrases_advance(language->request->phrases, &h->bias_state, word);
}

static void close_word(const Walk *walk, FusionHypothesis *h, int32_t word) {
    WordEnds *ends = walk->word_ends;
    h->charged = 0;
    h->letters = 0;
    h->open = walk->language->open;
    if (!ends)
        return;
    if (!RESERVE(ends->at, ends->capacity, (int64_t)ends->n + 1)) {
        ends->failed = true;
        return;
    }
    ends->at[ends->n] = (WordEnd){h->word_end, word, ends->position};
    h->word_end = ends->n++;
}

static void arrive(const Walk *walk, const FusionHypothesis *from, int depth);

static void enter_subgraphs(const Walk *walk, FusionHypothesis h, const Arc *call, int depth) {
    const Request *request = walk->language->request;
    note_return_site(&walk->language->graph, call, &h.lm_state);
    h.open = call->olabel == walk->language->wildcard;
    if (h.open) {
        h.state = &WILDCARD_STATE;
        arrive(walk, &h, depth);
    }
    for (int32_t i = 0; i < request->n_subgraphs; i++) {
        h.state = entry_state(request->subgraphs + i, call);
        if (h.state)
            arrive(walk, &h, depth);
    }
}

static void take_epsilon(const Walk *walk, FusionHypothesis h, const Arc *arc, int depth) {
    const FusionGraph *language = walk->language;
    h.cost += language->weight * arc->cost;
    switch (arc->label) {
    case EPSILON:
        h.state = target_of(arc);
        h.open &= arc->olabel != GAP;
        arrive(walk, &h, depth);
        break;
    case WORD:
        h.state = target_of(arc);
        pay_for_word(language, &h, arc->olabel, arc->olabel);
        close_word(walk, &h, arc->olabel);
        arrive(walk, &h, depth);
        break;
    case RETURN:
        if (!return_to_graph(&language->graph, 0, &h.state, &h.lm_state))
            break;
        pay_for_word(language, &h, arc->olabel, arc->target);
        close_word(walk, &h, arc->olabel);
        arrive(walk, &h, depth);
        break;
    case CALL:
        enter_subgraphs(walk, h, arc, depth);
        break;
    }
}

/* Keep a hypothesis, and all that it reaches without a letter. */
static void arrive(const Walk *walk, const FusionHypothesis *from, int depth) {
    if (!(from->cost < INFINITY) || depth == MAX_EPSILONS)
        return;
    if (from->state->emitting || !from->letters || from->state == &SPELLED_STATE)
        keep(walk->next, from);
    for (int32_t i = 0; i < from->state->epsilons; i++)
        take_epsilon(walk, *from, epsilons_of(from->state) + i, depth + 1);
}

static void take_letter(const Walk *walk, FusionHypothesis h, const Arc *arc) {
    const float cost = walk->language->weight * arc->cost;
    h.state = target_of(arc);
    h.cost += cost;
    h.charged += cost;
    arrive(walk, &h, 0);
}

static void spell_out(const Walk *walk, FusionHypothesis h, int32_t letter) {
    const FusionGraph *language = walk->language;
    if (h.state != &SPELLED_STATE) {
        h.cost -= h.charged;
        h.cost += language->weight * (language->unknown_cost + language->letter_cost * (float)h.letters);
        pay_for_word(language, &h, -1, language->graph.unknown_word);
    } else if (letter != SPACE) {
        h.cost += language->weight * language->letter_cost;
    }
    h.state = &SPELLED_STATE; /* all such words have the same future */
    h.charged = 0;
    h.letters = 1;
    if (letter == SPACE) {
        close_word(walk, &h, -1);
        if (!return_to_graph(&language->graph, 0, &h.state, &h.lm_state))
            return;
    }
    arrive(walk, &h, 0);
}

static bool ends_word(const State *state) {
    for (int32_t i = 0; i < state->epsilons; i++)
        if (epsilons_of(state)[i].label == WORD)
            return true;
    return false;
}

void walk_letter(const Walk *walk, const Hypotheses *from, int32_t letter, bool any_spaces) {
    walk->next->n = 0;
    for (int32_t i = 0; i < from->n; i++) {
        FusionHypothesis h = from->at[i];
        if (letter == SPACE && h.spaces) { /* a run of spaces is one space */
            h.spaces = any_spaces || walk->language->open ? 1 : h.spaces + 1;
            if (h.spaces <= MAX_SPACES)
                keep(walk->next, &h);
            continue;
        }
        h.spaces = letter == SPACE;
        if (!h.letters)
            h.cost -= walk->language->word_bonus;
        h.letters += letter != SPACE && h.letters < INT16_MAX;
        const Arc *arc = find_letter(h.state, letter);
        if (arc)
            take_letter(walk, h, arc);
        const bool graph_has_word = arc && (letter != SPACE || ends_word(target_of(arc)));
        if (h.open && !graph_has_word)
            spell_out(walk, h, letter);
    }
}

void start_walk(const Walk *walk) {
    const SearchGraph *graph = &walk->language->graph;
    const FusionHypothesis start = {
        .state = &graph->cells[graph->start].state,
        .lm_state = graph->lm ? graph->lm->start : 0,
        .spaces = 1,
        .open = walk->language->open,
        .word_end = -1,
    };
    walk->next->n = 0;
    arrive(walk, &start, 0);
}

/* Return the least that a word pays to go on from `state`, and not end with its arc `space`. */
static float cost_of_going_on(const State *state, const Arc *space) {
    float least = INFINITY;
    for (const Arc *arc = arcs_of(state); arc < epsilons_of(state); arc++)
        if (arc != space)
            least = min_float(arc->cost, least);
    return least > 0 ? least : 0;
}

float lm_look_ahead(const FusionGraph *language, const Hypotheses *hypotheses) {
    float best = INFINITY;
    Hypotheses ended;
    ended.n = 0;
    for (const FusionHypothesis *h = hypotheses->at; h < hypotheses->at + hypotheses->n; h++) {
        const Arc *space = h->spaces ? NULL : find_letter(h->state, SPACE);
        float cost = h->cost;
        if (space) { /* the word may end here at its exact cost, or go on to a longer one */
            take_letter(&(Walk){language, &ended, NULL}, *h, space);
            cost += language->weight * cost_of_going_on(h->state, space);
        }
        best = min_float(cost, best);
    }
    for (int32_t i = 0; i < ended.n; i++)
        best = min_float(ended.at[i].cost, best);
    return best;
}

float cost_of_ending(const FusionGraph *language, FusionHypothesis h) {
    const LmAutomaton *lm = language->graph.lm;
    pay_for_word(language, &h, -1, lm ? lm->end_word : -1);
    return h.cost + language->weight * final_cost(h.state);
}
