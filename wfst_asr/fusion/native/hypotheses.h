/* The hypotheses that a text has in a graph, and how one letter moves them. */
#pragma once
#include "common/arrays.h"
#include "fusion/native/api.h"
#include "graph/native/arcs.h"

typedef struct {
    int32_t n;
    FusionHypothesis at[MAX_HYPOTHESES];
} Hypotheses;

typedef struct {
    int32_t previous, word, position;
} WordEnd;

typedef struct {
    WordEnd *at;
    int32_t n;
    int64_t capacity;
    int32_t position; /* of the letter that is being read */
    bool failed;
} WordEnds;

typedef struct {
    const FusionGraph *language;
    Hypotheses *next;
    WordEnds *word_ends; /* or NULL */
} Walk;

/* Two states with no arcs: before a word of the wildcard, and within a word that is being spelled out. */
extern const State WILDCARD_STATE, SPELLED_STATE;

/* Each fills `walk->next`. */
void start_walk(const Walk *walk);
void walk_letter(const Walk *walk, const Hypotheses *from, int32_t letter, bool any_spaces);

/* Return the cost that the text is expected to have at the end of this word, so that weights act before pruning. */
float lm_look_ahead(const FusionGraph *language, const Hypotheses *hypotheses);

/* Return the cost of a hypothesis if the text ends there, after a space. */
float cost_of_ending(const FusionGraph *language, FusionHypothesis hypothesis);
