/* Builds and checks packed graphs. */
#pragma once
#include <stdbool.h>

#include "graph/native/cells.h"

/* Pack the states that `roots` reach into `cells`, which has room for n_states + n_arcs, depth first so that a word's
 * tail lies together. Set each state's place in `offsets`, or -1. In an `hmm` graph, a self-loop moves into its state.
 * Return the number of cells, or -1 if memory ran out. */
int64_t pack_cells(int32_t n_states, int32_t n_arcs, const int32_t *sources, const Arc *arcs, int32_t n_roots,
                   const int32_t *roots, bool hmm, Cell *cells, int32_t *offsets);

/* Tell whether a search of `cells` stays within them and these limits. Flag its states in the zeroed `is_state`. */
typedef struct {
    int32_t labels, columns, words, units, sites, contexts;
} Limits;
bool check_cells(const Cell *cells, int32_t n, const Limits *limits, uint8_t *is_state);

/* Lists the other columns that an HMM graph can read straight after one, and returns how many; or 0 if there are over
 * `most`. Ask once for each column. NULL means that memory ran out. */
typedef struct Successors Successors;
Successors *successors_new(const Cell *cells, int32_t n_cells, int32_t n_columns);
void successors_free(Successors *successors);
int32_t successors_of(Successors *successors, int32_t column, int32_t *found, int32_t most);

/* Pronunciations to arrange in prefix trees. Entry i hangs from the state roots[i] and ends in the arc ends[i]. */
typedef struct {
    int32_t n;
    const int32_t *units, *offsets, *roots;
    const float *costs; /* paid on the way from the roots */
    const Arc *ends;
    int32_t gap;       /* the unit that stands between the words of a phrase */
    int32_t separator; /* the unit that must follow every word, or -1 */
    int32_t silence;   /* the unit that may repeat in a gap, or -1 */
    float silence_cost;
    float steepest; /* the most that an entry's cost rises with each unit */
    bool summed;    /* a prefix is charged for all the entries that it may become, and not for the likeliest */
} Pronunciations;

/* Write the trees' arcs, at most 3 * offsets[n] + 2 * n, numbering new states on from `*n_states`.
 * Return how many, or -1 if memory ran out. */
int32_t build_prefix_trees(const Pronunciations *entries, int32_t *n_states, int32_t *sources, Arc *arcs);

/* A state of a phone's HMM. States with one `unit` sound the same and have the same moves, to different futures. */
typedef struct {
    int32_t unit, phone, column, loop_column;
    float loop;
    int32_t first_move, n_moves;
} HmmState;

typedef struct {
    int32_t target; /* -1 ends the phone */
    float cost;
} HmmMove;

/* H∘C. Reading a phone in a context starts an HMM, which for triphones is that of the phone before; phone 0 is the
 * utterance's end. */
enum { SILENT = -1, IMPOSSIBLE = -2 };
typedef struct {
    const HmmState *states;
    const HmmMove *moves;
    const int32_t *entries, *contexts; /* by context and phone: the HMM's first state, and the context that follows */
    int32_t n_phones;
} Hmms;

/* Composes H∘C with a packed graph of phones, and determinizes, from any number of starting points. */
typedef struct Expansion Expansion;
Expansion *expansion_new(const Hmms *hmms, const Cell *phones);
void expansion_free(Expansion *expansion);

/* Name the starting points in `nodes`. */
void expansion_seed(Expansion *expansion, int32_t n, const int32_t *states, const int32_t *contexts, int32_t *nodes);

/* Expand up to `budget` states. Return 1 if more are left, 0 if none is, or -1 if memory ran out. */
int expansion_run(Expansion *expansion, int32_t budget);

/* Turn `nodes` into offsets, and hand over the cells, which the caller frees. */
Cell *expansion_finish(Expansion *expansion, int32_t n, int32_t *nodes, int32_t *n_cells);
void cells_free(Cell *cells);
