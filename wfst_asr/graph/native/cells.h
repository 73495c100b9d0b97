/* The packed form of every graph that is searched: one array in which each state's cell is followed by its arcs, so
 * that expanding a token touches one place in memory. Emitting arcs come first, then those that use no frame. */
#pragma once
#include <stdint.h>

/* Negative labels use no frame. In an HMM graph, CALL and RETURN also hold a phone context: kind - KINDS * context. */
enum {
    EPSILON = -1,
    WORD = -2,   /* ends the word `olabel` */
    FINAL = -3,  /* has no target */
    CALL = -4,   /* enters the subgraphs numbered `olabel`; `target` is the site that they return to */
    RETURN = -5, /* ends the word `olabel` and leaves a subgraph; `target` is the n-gram's word that it counts as */
    KINDS = 8
};

/* An output label is what an arc leaves in a backpointer. Those from zero up are words; unit u is FIRST_UNIT - u. */
enum { NO_OLABEL = -1, GAP = -2, JOIN = -3, FIRST_UNIT = -8 };

typedef struct {
    int32_t label; /* a letter or phone; in an HMM graph, a score column */
    float cost;
    int32_t target; /* once packed, in cells from this arc */
    int32_t olabel;
} Arc;

typedef struct {
    int32_t column; /* the one that an HMM state's self-loop reads */
    float loop;     /* the cost of staying for a frame; infinite where a token only passes through */
    int32_t emitting, epsilons;
} State;

typedef union {
    State state;
    Arc arc;
} Cell;
