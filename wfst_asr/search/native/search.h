/* What the search's files share. A frame goes: scores.c reads the row, queue.c holds it while an HMM looks ahead, ctc.c or
 * hmm.c passes the tokens along emitting arcs, closure.h follows the other arcs, tokens.h keeps the best token for each
 * key, and search.c prunes. */
#pragma once
#include "graph/native/arcs.h"
#include "search/native/api.h"
#include "search/native/machine.h"
#include "search/native/outlook.h"

/* A hypothesis. Two with the same first four fields have the same future, so only the cheaper is kept. */
typedef struct {
    const State *state;
    int32_t lm;       /* the n-gram's state; with no n-gram, the site that its subgraph returns to */
    int32_t side;     /* the state of the bias phrases; while a word is spelled out, of the spelling model */
    uint16_t held;    /* the column of the last frame */
    uint16_t history; /* a hash of its words, while a lattice is kept */
    float cost;       /* above Search.base */
    float graph;      /* the part of the cost since its last record that is not acoustic */
    int32_t trace;    /* its last record */
} Token;

typedef struct {
    Token *at;
    int32_t n;
    int64_t room;
} Tokens;

/* An arc that an HMM token may take, or with none its self-loop; and the cost by which that is pruned. */
typedef struct {
    const Arc *arc;
    int32_t token;
    float cost;
} Step;

typedef struct {
    Step *at;
    int32_t n;
    int64_t room;
} Steps;

/* A CTC column that is worth trying in this frame. */
typedef struct {
    int32_t column;
    float cost;
} Label;

/* What becomes of a record when they are collected. */
typedef union {
    float slack;   /* first, the least that a path through it costs above a live token's best */
    int32_t place; /* then, where it has moved */
} Fate;

/* An answer of the n-gram. Tokens ask the same thing frame after frame, and its table is far from the cache. */
typedef struct {
    uint64_t key;
    LmArc arc;
} Answer;
enum { ANSWER_BITS = 14 };

typedef struct {
    float *costs; /* a ring of rows, and one more for a frame's outlook */
    float tops[MAX_LOOK_AHEAD + LANES];
    int32_t first, n, size;
    Outlook *outlook;      /* or NULL */
    int32_t lane, n_lanes; /* the next frame's, and how many hold estimates */
} Queue;

struct Search {
    SearchGraph network;
    Options options;
    Request request;
    int status;

    Tokens current, next;
    uint32_t *table; /* next's tokens by key, each as serial + index; anything lower is from an earlier frame */
    uint32_t serial;
    int shift;

    float beam;   /* this frame's: less than the option's when there are too many tokens */
    float limit;  /* current tokens from this cost up are pruned */
    float cutoff; /* the same for next, as far as is known */
    int32_t next_best;
    int32_t frame, depth;
    double base;  /* the cost that tokens' costs are measured from */
    double floor; /* the cost of every frame's best score */
    bool resting; /* every token holds the blank */
    bool goes_on; /* an endpoint was found, so the queued frames belong to the next utterance */
    bool stuck;   /* some frame left no token, and was passed over */

    const float *row; /* the scores that were last read */
    float top;        /* the highest of them */
    float *widened;   /* room for float16 scores */
    Queue queue;
    Steps stays, moves, untried;
    Label *labels;
    int32_t n_labels;

    Backpointer *records, *path;
    int32_t n_records, collect_at;
    int32_t old, settled; /* records: the last that collecting leaves alone, and the first of a partial path */
    int32_t heard_until;  /* the frame after the last whose best CTC column was no pause */
    FrameMargin *margins;
    int32_t n_margins;
    int64_t calls_room;
    Fate *fates;
    Span *spans;
    int32_t *words;
    int64_t records_room, path_room, fates_room, spans_room, words_room;
    Outcome outcome;

    Answer answers[1 << ANSWER_BITS];
};

/* The states of a word that is being spelled out: before its first letter, and after. */
extern const State SPELLING[2];

/* An HMM frame by column: its cost, and that plus an estimate for the frames to come. */
typedef struct {
    const float *costs, *outlook;
    float least; /* of the outlook */
} Frame;

/* scores.c: set `row` and `top`, or the status; then list the row's live CTC columns. */
void read_row(Search *search, const void *scores, bool half);
void list_labels(Search *search, float beam);
bool are_probabilities(const float *row, int32_t n);

/* queue.c: add the row, and tell whether the queue is full; take the next frame. */
bool queue_init(Queue *queue, const SearchGraph *network, const Options *options);
bool queue_row(Search *search);
Frame unqueue_frame(Search *search);
void clear_queue(Queue *queue);

/* ctc.c and hmm.c: fill `next` with a token and all that it reaches at once; or with the tokens after one frame. */
void ctc_start(Search *search, Token token);
void hmm_start(Search *search, Token token);
void ctc_step(Search *search);
void hmm_step(Search *search);

/* search.c */
bool grow_tokens(Search *search);
void tighten(Search *search, int32_t index, float outlook);

/* trace.c */
bool grow_records(Search *search);
void join(Search *search, Token *winner, const Token *loser);
void collect_records(Search *search);
void note_close_call(Search *search);
bool at_endpoint(Search *search, int32_t pause);
const Outcome *report_partial(Search *search);
const Outcome *report_final(Search *search, Token token, bool complete);

/* words.c: pay for the end of a word, and record it; the second also leaves the subgraph. False if it cannot end. */
bool end_word(Search *search, Token *token, int32_t word, int32_t lm_word);
bool end_subgraph(Search *search, Token *token, int32_t word, int32_t lm_word, int32_t context);
void foresee_words(Search *search, const Steps *ends);
void start_spelling(const Search *search, Token *token);
bool spell(Search *search, Token *token, int32_t letter);
bool end_utterance(const Search *search, Token *token);
