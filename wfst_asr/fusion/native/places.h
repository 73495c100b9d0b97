/* The places in a graph that a text can lead to, and how one letter moves them. */
#pragma once
#include "fusion/native/api.h"
#include "graph/native/arcs.h"

typedef struct {
    const State *state;
    int32_t lm;      /* the n-gram's state; with no n-gram, the site that a subgraph returns to */
    int32_t side;    /* the state of the bias phrases */
    float cost;
    float charged;   /* by this word's arcs, and given back if it leaves the graph */
    int16_t letters; /* of this word */
    uint8_t spaces;  /* since the last letter */
    uint8_t open;    /* this word may leave the graph */
    int32_t trace;   /* its last Ending, or -1 */
} Place;

_Static_assert(sizeof(Place) <= PLACE_SIZE, "Python allots PLACE_SIZE bytes to a place");

typedef struct {
    int32_t n;
    Place at[MAX_PLACES];
} Places;

typedef struct {
    int32_t previous, word, position;
} Ending;

typedef struct {
    Ending *endings;
    int32_t n, position;
    int64_t room;
    bool failed;
} Trace;

typedef struct {
    const FusionGraph *language;
    Places *next;
    Trace *trace; /* or NULL */
} Walk;

/* Two states with no arcs: before a word of the wildcard, and within a word that is being spelled out. */
extern const State OUTSIDE[2];
#define WILD OUTSIDE
#define SPELLED (OUTSIDE + 1)

/* Each fills `walk->next`. */
void begin(const Walk *walk);
void read_letter(const Walk *walk, const Places *from, int32_t letter, bool pause);

/* Return the cost that the text is expected to have at the end of this word, so that weights act before pruning. */
float outlook(const FusionGraph *language, const Places *places);

/* Return the cost of a place if the text ends there, after a space. */
float final_cost(const FusionGraph *language, Place place);
