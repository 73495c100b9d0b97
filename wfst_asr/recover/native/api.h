/* Walks a Kaldi graph breadth first, remembering something of the path to each state. A node is a state with that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* OpenFst's arc. An input label is a transition-id or 0; an output label is a word or 0. */
typedef struct {
    int32_t ilabel, olabel;
    float weight;
    int32_t target;
} KaldiArc;

enum { NO_PHONE, BETWEEN_WORDS, STARTS_WORD, INSIDE_WORD, ENDS_WORD, WHOLE_WORD };

/* What a transition-id tells. A self-loop has the `tuple` -1; all but the first step of a phone have NO_PHONE. */
typedef struct {
    int32_t tuple, phone, position;
} Transition;

typedef struct {
    int32_t start;
    const int32_t *offsets; /* of each state's arcs */
    const float *finals;
    const KaldiArc *arcs;
    const Transition *transitions;
    const int32_t *tuple_phones;
} KaldiGraph;

typedef struct {
    int32_t a, b, c;
} Triple;

/* A set whose members are numbered in the order in which they came. */
typedef struct {
    Triple *at;
    int32_t *table;
    int64_t capacity;
    int32_t n, bits;
} Triples;

/* A step at which both a word's label and its last phone are known. It is `late` if the phone came in an earlier one. */
typedef struct {
    int32_t step, word, prefix, late;
    float cost; /* since the word began */
} WordEnd;

/* It starts zeroed. The steps are the arcs of each node in turn. */
typedef struct {
    Triples nodes;
    Triples found;
    Triples queues; /* of labels that wait for their phones: (first label, the rest, length) */
    int32_t n_expanded, n_steps, n_ends;
    int32_t *targets; /* by step: the node that it leads to */
    float *costs;     /* by node */
    WordEnd *ends;
    int64_t targets_capacity, costs_capacity, ends_capacity;
} KaldiWalk;

/* Each walk expands up to `budget` more nodes, and returns one of these. */
enum { WALK_DONE, WALK_PAUSED, WALK_NO_MEMORY, WALK_OUT_OF_STEP };

/* A node is (state, prefix, queue): the phones of an unfinished word, and the labels that are ahead. `found` holds the
 * prefixes as (shorter prefix, phone, position), of which 0 is the empty one. WALK_OUT_OF_STEP means that the labels
 * and the phones do not mark the same words. */
int walk_words(KaldiWalk *walk, const KaldiGraph *graph, int32_t budget);

/* A node is (state, left phone, tuple), for each tuple of the last phone. `found` holds (left phone, tuple, right
 * phone). Phone 0 is the utterance's edge. */
int walk_contexts(KaldiWalk *walk, const KaldiGraph *graph, int32_t budget);

void kaldi_walk_free(KaldiWalk *walk);
