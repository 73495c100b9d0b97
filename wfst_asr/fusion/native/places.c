/* The arcs mean what they do in the search. But the letters are certain here, so a word is spelled out only once the
 * graph has no arc for it, and its letters cost the same each: the network is its own model of spelling. */
#include "fusion/native/places.h"

#include "lm/native/advance.h"
#include "search/native/api.h"

/* A closed graph takes no longer run of spaces and punctuation, or a model could write those for ever. */
enum { MAX_SPACES = 5, MAX_EPSILONS = 16 };

const State OUTSIDE[2] = {{0}};

static void keep(Places *places, const Place *place) {
    Place *worst = places->at;
    for (Place *known = places->at; known < places->at + places->n; known++) {
        if (known->state == place->state && known->lm == place->lm && known->side == place->side) {
            if (place->cost < known->cost)
                *known = *place;
            return;
        }
        worst = known->cost > worst->cost ? known : worst;
    }
    if (places->n < MAX_PLACES)
        places->at[places->n++] = *place;
    else if (place->cost < worst->cost)
        *worst = *place;
}

/* Pay the n-gram for `lm_word`, and the phrases for `word`. */
static void pay(const FusionGraph *language, Place *place, int32_t word, int32_t lm_word) {
    const Request *request = language->request;
    if (language->lm)
        place->cost += language->weight * lm_advance(language->lm, place->lm, lm_word, &place->lm);
    if (request->phrases)
        place->cost -= phrases_advance(request->phrases, &place->side, word);
}

static void end_word(const Walk *walk, Place *place, int32_t word) {
    Trace *trace = walk->trace;
    place->charged = 0, place->letters = 0, place->open = walk->language->open;
    if (!trace)
        return;
    if (!reserve(&trace->endings, &trace->room, (int64_t)trace->n + 1, sizeof(Ending))) {
        trace->failed = true;
        return;
    }
    trace->endings[trace->n] = (Ending){place->trace, word, trace->position};
    place->trace = trace->n++;
}

static void return_to_graph(const FusionGraph *language, Place *place) {
    place->state = &((const Cell *)language->cells)[language->returns[language->lm ? 0 : place->lm]].state;
    if (!language->lm)
        place->lm = 0;
}

static void arrive(const Walk *walk, const Place *from, int depth);

static void call(const Walk *walk, Place place, const Arc *arc, int depth) {
    const Request *request = walk->language->request;
    if (!walk->language->lm)
        place.lm = arc->target;
    place.open = arc->olabel == walk->language->wildcard;
    if (place.open)
        place.state = WILD, arrive(walk, &place, depth);
    for (const Subgraph *part = request->subgraphs; part && part < request->subgraphs + request->n_subgraphs; part++)
        if (part->number == arc->olabel)
            place.state = &part->cells[part->entries[0]].state, arrive(walk, &place, depth);
}

/* Keep a place, and all that it reaches without a letter. */
static void arrive(const Walk *walk, const Place *from, int depth) {
    if (!(from->cost < INFINITY) || depth == MAX_EPSILONS)
        return;
    const Arc *arcs = arcs_of(from->state) + from->state->emitting;
    if (from->state->emitting || !from->letters || from->state == SPELLED)
        keep(walk->next, from);
    for (const Arc *arc = arcs; arc < arcs + from->state->epsilons; arc++) {
        Place place = *from;
        place.cost += walk->language->weight * arc->cost;
        if (arc->label == EPSILON) {
            place.state = target_of(arc), place.open &= arc->olabel != GAP;
        } else if (arc->label == WORD) {
            place.state = target_of(arc);
            pay(walk->language, &place, arc->olabel, arc->olabel), end_word(walk, &place, arc->olabel);
        } else if (arc->label == RETURN) {
            return_to_graph(walk->language, &place);
            pay(walk->language, &place, arc->olabel, arc->target), end_word(walk, &place, arc->olabel);
        } else {
            if (arc->label == CALL)
                call(walk, place, arc, depth + 1);
            continue;
        }
        arrive(walk, &place, depth + 1);
    }
}

static const Arc *find_arc(const State *state, int32_t letter) {
    const Arc *arc = arcs_of(state);
    for (int32_t n = state->emitting; n > 1; n -= n / 2)
        arc = arc[n / 2].label <= letter ? arc + n / 2 : arc;
    return state->emitting && arc->label == letter ? arc : NULL;
}

static bool ends_word(const State *state) {
    for (int32_t i = 0; i < state->epsilons; i++)
        if (arcs_of(state)[state->emitting + i].label == WORD)
            return true;
    return false;
}

static void follow(const Walk *walk, Place place, const Arc *arc) {
    float cost = walk->language->weight * arc->cost;
    place.state = target_of(arc), place.cost += cost, place.charged += cost;
    arrive(walk, &place, 0);
}

static void spell_out(const Walk *walk, Place place, int32_t letter) {
    const FusionGraph *language = walk->language;
    if (place.state != SPELLED) {
        place.cost -= place.charged;
        place.cost += language->weight * (language->unknown_cost + language->letter_cost * (float)place.letters);
        pay(language, &place, -1, language->unknown_word);
    } else if (letter != SPACE) {
        place.cost += language->weight * language->letter_cost;
    }
    place.state = SPELLED, place.charged = 0, place.letters = 1; /* all such words have the same future */
    if (letter == SPACE)
        end_word(walk, &place, -1), return_to_graph(language, &place);
    arrive(walk, &place, 0);
}

void read_letter(const Walk *walk, const Places *from, int32_t letter, bool pause) {
    walk->next->n = 0;
    for (int32_t i = 0; i < from->n; i++) {
        Place place = from->at[i];
        if (letter == SPACE && place.spaces) { /* a run of spaces is one space */
            place.spaces = pause || walk->language->open ? 1 : place.spaces + 1;
            if (place.spaces <= MAX_SPACES)
                keep(walk->next, &place);
            continue;
        }
        place.spaces = letter == SPACE;
        if (!place.letters)
            place.cost -= walk->language->word_bonus;
        place.letters += letter != SPACE && place.letters < INT16_MAX;
        const Arc *arc = find_arc(place.state, letter);
        if (arc)
            follow(walk, place, arc);
        if (place.open && !(arc && (letter != SPACE || ends_word(target_of(arc)))))
            spell_out(walk, place, letter);
    }
}

void begin(const Walk *walk) {
    const State *start = &((const Cell *)walk->language->cells)[walk->language->start].state;
    const LmAutomaton *lm = walk->language->lm;
    walk->next->n = 0;
    arrive(walk, &(Place){start, lm ? lm->start : 0, .spaces = 1, .open = walk->language->open, .trace = -1}, 0);
}

float outlook(const FusionGraph *language, const Places *places) {
    float best = INFINITY;
    Places ended;
    ended.n = 0;
    for (const Place *place = places->at; place < places->at + places->n; place++) {
        const Arc *space = place->spaces ? NULL : find_arc(place->state, SPACE);
        float onward = space ? INFINITY : 0;
        if (space) { /* the word may end here at its exact cost, or go on to a longer one */
            follow(&(Walk){language, &ended, NULL}, *place, space);
            for (const Arc *arc = arcs_of(place->state), *end = arc + place->state->emitting; arc < end; arc++)
                onward = arc != space && arc->cost < onward ? arc->cost : onward;
        }
        float cost = place->cost + language->weight * (onward > 0 ? onward : 0);
        best = cost < best ? cost : best;
    }
    for (const Place *place = ended.at; place < ended.at + ended.n; place++)
        best = place->cost < best ? place->cost : best;
    return best;
}

float final_cost(const FusionGraph *language, Place place) {
    const Arc *arcs = arcs_of(place.state) + place.state->emitting;
    const LmAutomaton *lm = language->lm;
    float cost = INFINITY;
    for (int32_t i = 0; i < place.state->epsilons; i++)
        if (arcs[i].label == FINAL && arcs[i].cost < cost)
            cost = arcs[i].cost;
    pay(language, &place, -1, lm ? lm->end_word : -1);
    return place.cost + language->weight * cost;
}
