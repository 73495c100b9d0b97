/* The token-passing beam Viterbi search. Costs are in nats. A Search serves one thread; all that it reads may be
 * shared. A column of the scores is a pdf-id in an HMM graph, and a token id in a CTC graph. */
#pragma once
#include <stdbool.h>

#include "graph/native/cells.h"
#include "hmm/native/api.h"
#include "lm/native/automaton.h"

/* Where words may part though the model writes no separator, as in Chinese. A cluster is a letter with its marks. */
enum {
    MAY_BREAK = 1, /* a word of the graph may end before this letter */
    BREAKS = 2,    /* so does a word that is spelled out: a cluster begins here */
    FIRST = 4,     /* it begins its column, so the last letter of the unit before has a say: */
    CLOSES = 8,    /* that ends an unspaced character, which breaks as above, and makes a separator optional; */
    LEADS = 16,    /* or it is in one cluster with the next */
    TRAILS = 32,   /* it is in one cluster with the letter before */
    PART = 64,     /* times 1: the column is all read but for a separator; times 1 + i: so is unit n_columns + i */
};

/* A graph, with what the search needs to know of its topology. */
typedef struct {
    const Cell *cells;
    int32_t start, n_columns;
    const int32_t *returns; /* by site and context: the state that a subgraph returns to, or -1 */
    int32_t n_contexts;
    const LmAutomaton *lm;   /* applied at word ends; NULL if the graph holds all of its language model */
    const float *word_costs; /* by word: what all its WORD arcs give back of the LM look-ahead; or NULL */

    const uint8_t *is_silence; /* by unit: whether it belongs to no word */
    int32_t delay;             /* how many of a word's units come after its output label */

    /* HMM only. The columns that may follow c start at successors[successor_offsets[c]]; with none, any may. */
    const int32_t *successors, *successor_offsets;

    /* CTC only. The letters of column c start at letters[letter_offsets[c]]; one more column holds the separator. */
    int32_t blank; /* -1 in an HMM graph */
    int32_t separator;
    const int32_t *letters, *letter_offsets; /* any further units are parts of columns inside which words may end */
    const int32_t *letter_flags;             /* beside `letters`; or NULL */
    const LmAutomaton *spelling; /* over letters: scores words that the graph lacks */
    int32_t unknown_word;
} SearchGraph;

enum { MAX_LOOK_AHEAD = 32 };
typedef struct {
    float beam, lattice_beam;
    float label_share; /* CTC only: a column is tried if it is within this share of the beam from its frame's best */
    float word_share;  /* HMM only: a word may end within this share of the beam */
    float narrowing;   /* in a crowd, the beam shrinks by this power of the number of tokens */
    int32_t max_active;
    int32_t look_ahead; /* HMM only: the frames to come that pruning takes into account */
    float lm_weight, word_bonus, blank_penalty;
    int32_t spelling_call; /* the subgraph number under which words are spelled out, or -1 */
    float unknown_cost;    /* paid at the end of such a word */
    float unknown_ahead;   /* charged at its start, and given back at its end */
    float letter_bonus;    /* earned by each letter, but for those spelled out in an escape */
    float escape_cost;     /* of leaving the n-gram for the model's own words, and of coming back; 0 forbids it */
    float first_escaped_cost; /* of an escape's first word; the others are free */
    const float *discounts;   /* by the n-gram's word: taken off its cost; or NULL */
} Options;

/* A graph made at run time. entries[context] is where a CALL of its number enters it, or -1. */
typedef struct {
    int32_t number, n_cells;
    const Cell *cells;
    const int32_t *entries;
    float credit; /* the most that its costs promise before a word has earned it */
} Subgraph;

/* Finds phrases in the words of a hypothesis. phrases_new takes n phrases as rows of word numbers. A phrase earns
 * shares[i] for its word i as it goes, and keeps them only if it ends. NULL means that memory ran out. */
typedef struct Phrases Phrases;
Phrases *phrases_new(int32_t n, const int32_t *words, const int32_t *offsets, const float *shares);
void phrases_free(Phrases *phrases);

/* Return the bonus for `word` in `*state`, which starts at 0, and move on. Word -1 matches nothing, as at the end. */
float phrases_advance(const Phrases *phrases, int32_t *state, int32_t word);

typedef struct {
    int32_t n_subgraphs;
    const Subgraph *subgraphs;
    const Phrases *phrases;  /* or NULL */
    const Cell *suppressed;  /* or NULL: a tree of words that must not escape their penalty by being spelled out */
} Request;

/* An arc of the lattice, and the node at its end. Nodes are in topological order from backpointer 0. One whose
 * olabel is JOIN is followed by a second, dearer arc into the same node. */
typedef struct {
    int32_t previous, olabel, frame;
    float graph; /* the part of this arc's cost that is not acoustic */
    double cost; /* of the path so far, with each frame's best score counted as zero */
} Backpointer;

/* A word of a path, or the part of a phrase before a GAP. Its units are among backpointers first to last - 1. */
typedef struct {
    int32_t word, first, last, start, end;
    float acoustic, graph;
} Span;

/* Split a path into spans, at most one a backpointer, and return their number. */
int32_t split_words(const SearchGraph *graph, const Backpointer *path, int32_t n, Span *spans);

/* A CTC frame whose two best columns are within MAX_MARGIN nats: `closeness` is by how much. Confidence reads these. */
enum { MAX_MARGIN = 8 };
typedef struct {
    int32_t frame;
    float closeness;
} FrameMargin;

/* It stays valid until the next call on its search. */
typedef struct {
    const Backpointer *lattice, *path;
    const Span *spans;
    const int32_t *words; /* of the spans */
    const FrameMargin *margins;
    int32_t n_lattice, n_path, n_spans, n_margins;
    int32_t n_stable;     /* spans that no later frame can change */
    int32_t highest_word; /* INT32_MAX if a span is a GAP or was spelled out */
    int32_t frames;
    bool complete; /* the path ends in a final state */
    double cost;
} Outcome;

enum { OK, ENDPOINT, PAUSED, NOT_A_NUMBER, PROBABILITIES, NO_MEMORY, EPSILON_CYCLE };

typedef struct Search Search;
Search *search_new(const SearchGraph *graph, const Options *options);
void search_free(Search *search);

/* Start an utterance. `request`, which may be NULL, must outlive it. */
void search_begin(Search *search, const Request *request);

/* Search rows of float32 scores, or float16 if `half`, from `*frame` up to `end`, and move `*frame` on. It stops at a
 * bad row; with ENDPOINT after `endpoint_frames` of silence, unless that is 0; and with PAUSED now and then, for
 * signals. The rows that an HMM search has read beyond an endpoint stay queued for the utterance that is begun next. */
int search_advance(Search *search, const void *scores, bool half, int32_t *frame, int32_t end, int32_t endpoint_frames);

/* Search `n` frames of an HMM graph with no look-ahead, having `scores` fill only the columns that tokens can read.
 * `best_scores` has the best of all columns for every `stride`-th frame, by which that of the others is estimated. */
int search_sparse(Search *search, const EmissionScores *scores, int32_t n, const float *best_scores, int32_t stride);

/* The best path so far; and the best of all, which ends the utterance. NULL means that memory ran out. */
const Outcome *search_partial(Search *search);
const Outcome *search_finish(Search *search);

/* Straight after search_partial: leave its first spans, which must be stable, out of later partial paths. False, with
 * no effect, if the next word's output label lies among their backpointers. */
bool search_settle(Search *search, int32_t n_spans);

/* A transducer's graph is a CTC graph that is searched by the calls below, in place of search_advance. */
enum { MAX_DURATIONS = 16, DEAF_LABELS = 5 };
typedef struct {
    int32_t n_durations, durations[MAX_DURATIONS]; /* the frames that a label may take; an RNN-T's one is 0 */
    int32_t max_symbols;  /* in a frame: the last of them takes a frame, whatever its duration */
    int32_t key_labels;   /* contexts with this many last labels in common are one; 0 compares whole histories */
    bool is_stateless;    /* the predictor's state depends on those labels alone */
    int32_t max_contexts;
    int32_t max_variants; /* the contexts that are kept at one place in the graph; 0 sets no limit */
    float context_share;  /* a context is kept within this share of the beam */
    float duration_share; /* and a duration is tried within this share of the beam from the best */
    float filler_cost;    /* above 0 if the last column is alignment's filler */
} TransducerRules;

/* Call it once, on a new search. False means that memory ran out. */
bool transducer_init(Search *search, const TransducerRules *rules);

/* What some tokens have emitted. The predictor's state `id` is that of `parent` after `label`; the start is 0. */
typedef struct {
    uint64_t id, parent;
    int32_t label;
    int32_t wake; /* the frame that its tokens read next */
    int32_t emitted_at[DEAF_LABELS]; /* 1 + the frames of its last labels, the newest first */
    uint64_t key;
    float regret;  /* what its labels have cost above the best of their rows, which is 0 for greedy search */
    float cost;    /* of its best token */
    int32_t place; /* its first token; while it is being made, its slot in a table */
} PredictorContext;

/* The first `n` contexts need a row each for the present frame. */
typedef struct {
    const PredictorContext *contexts;
    int32_t n, n_all;
} Awake;

/* Log-probabilities of the labels, and for a TDT of the durations; and, or NULL, a bonus for each label. */
typedef struct {
    const float *labels, *durations, *bonuses;
} JoinerRows;

/* A frame is transducer_awake, and transducer_step until none is; or, in silence, transducer_skip, which also starts
 * the predictor afresh. transducer_end_frame then returns the status, as search_advance would. */
Awake transducer_awake(Search *search);
Awake transducer_step(Search *search, const JoinerRows *rows);
void transducer_skip(Search *search);
int transducer_end_frame(Search *search, int32_t endpoint_frames);

/* Call it before search_finish, with a last bonus for each context, or NULL. */
void transducer_end(Search *search, const float *bonuses);
