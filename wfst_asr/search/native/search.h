/* What the search's files share. A frame goes through them in this order:
 *
 *   scores.c          reads its row of scores; on_demand.c computes only the part that is needed
 *   queue.c           holds the row while an HMM search looks ahead (lookahead.c)
 *   ctc.c or hmm.c    passes the tokens along the emitting arcs; transducer.c does so with a row for each context
 *   closure.h         follows the arcs that use no frame; words.c pays for those that end a word
 *   tokens.h          keeps the best token for each key, and leaves backpointers
 *   pruning.c         prunes; backpointers.c collects garbage; endpoint.c looks for the utterance's end
 *
 * backtrace.c then reads the best path. */
#pragma once
#include "common/arrays.h"
#include "graph/native/arcs.h"
#include "search/native/api.h"
#include "search/native/lookahead.h"

/* A hypothesis. Its first four fields are its key: two with one key have one future, so only the cheaper is kept. */
typedef struct {
    const State *state;
    int32_t lm_state;    /* with no n-gram, the site that its subgraph returns to */
    int32_t bias_state;  /* of the bias phrases; while a word is spelled out, of the spelling model */
    uint16_t last_label; /* the column that it read in the last frame; for a transducer, its context */
    uint16_t history;    /* a hash of its words, while a lattice is kept */
    float cost;          /* above Search.cost_offset */
    float graph_cost;    /* the part of the cost since its last backpointer that is not acoustic */
    int32_t backpointer; /* its last */
} Token;

typedef struct {
    Token *at;
    int32_t n;
    int64_t capacity;
} Tokens;

/* An arc that an HMM token may take, or with none its self-loop; and the cost by which that is pruned. */
typedef struct {
    const Arc *arc;
    int32_t token;
    float cost;
} Candidate;

typedef struct {
    Candidate *at;
    int32_t n;
    int64_t capacity;
} Candidates;

/* A CTC column that is worth trying in this frame. */
typedef struct {
    int32_t column;
    float cost;
} Label;

/* What garbage collection knows of a backpointer. */
typedef union {
    float slack;       /* first, the least that a path through it costs above a live token's best */
    int32_t new_index; /* then, where it has moved */
} GcSlot;

/* Tokens ask the n-gram the same thing frame after frame, and its table is far from the processor's cache. */
typedef struct {
    uint64_t key;
    LmArc arc;
} LmCacheEntry;
enum { LM_CACHE_BITS = 14 }; /* 256 KiB, which a second-level cache holds */

/* The HMM frames that are read and not yet searched. */
typedef struct {
    float *costs; /* a ring of rows, and one more for a frame's pruning costs */
    float best_scores[MAX_LOOK_AHEAD + LOOK_AHEAD_LANES];
    bool are_flat[MAX_LOOK_AHEAD + LOOK_AHEAD_LANES];
    int32_t first, n, size;
    LookAhead *look_ahead; /* or NULL */
    int32_t lane, n_lanes; /* the next frame's, and how many hold estimates */
} FrameQueue;

/* An HMM frame by column: its cost, and that plus the acoustic look-ahead. */
typedef struct {
    const float *costs, *pruning_costs;
    float least_pruning_cost;
    bool is_flat;
} Frame;

/* The columns that an HMM frame's tokens can read, with repeats, and their scores. */
typedef struct {
    int32_t *columns;
    double *scores;
    int64_t columns_capacity, scores_capacity;
} WantedColumns;

/* Garbage is collected when the backpointers have doubled, and grown by this many more. So an utterance of ordinary
 * length is collected once, at its end, and a collection's 768 KiB are still in the processor's cache. */
enum { GC_INTERVAL = 1 << 15 };

typedef struct Predictor Predictor; /* the contexts of a transducer's tokens */

struct Search {
    SearchGraph graph;
    Options options;
    Request request;
    int status;

    Tokens current, next;
    uint32_t *table; /* next's tokens by key, each as serial + index; anything lower is from an earlier frame */
    uint32_t serial;
    int table_shift; /* the table has 2^(64 - table_shift) slots */

    float beam;           /* this frame's adaptive beam: less than the option's when there are too many tokens */
    float current_cutoff; /* current tokens from this cost up are pruned */
    float next_cutoff;    /* the same for next, as far as is known */
    int32_t next_best;    /* the token that set it, or -1 */
    int32_t frame, epsilon_depth;
    int32_t n_flat;      /* HMM frames since `frame` that hold no speech; they join it if speech goes on */
    double cost_offset;  /* what tokens' costs are measured from */
    double score_offset; /* the cost of every frame's best score */
    bool all_on_blank;   /* every token's last label is the blank */
    bool found_endpoint; /* so the queued frames belong to the next utterance */
    bool skipped_frame;  /* some frame left no token, and was passed over */

    int32_t max_active;    /* this frame's: less than the option's after frames that took too much work */
    int64_t work_debt;     /* in arcs taken by CTC tokens, beyond what the frames so far allow */
    int64_t prune_next_at; /* a number of tokens */
    float *ranking;        /* room for the costs that pruning chooses among */
    int64_t ranking_capacity;

    const float *row; /* the scores that were last read */
    float best_score; /* the highest of them */
    float *widened;   /* room for float16 scores */
    FrameQueue queue;
    Candidates loops, moves, untried;
    WantedColumns wanted;
    Predictor *predictor; /* or NULL */
    float label_bonus;    /* of the transducer's label that is being spelled; only the n-gram's words earn it */
    Label *labels;
    int32_t n_labels;

    Backpointer *backpointers;
    GcSlot *gc_slots;
    int32_t n_backpointers, collect_at;
    int32_t last_tenured; /* garbage collection leaves the backpointers up to this one alone */
    int32_t path_start;   /* the backpointer at which a partial path starts */
    int64_t backpointers_capacity, gc_slots_capacity;

    int32_t speech_end; /* the frame after the last whose best CTC column was no silence */
    FrameMargin *margins;
    int32_t n_margins;
    int64_t margins_capacity;

    Outcome outcome;
    Backpointer *path;
    Span *spans;
    int32_t *words;
    int64_t path_capacity, spans_capacity, words_capacity;

    LmCacheEntry lm_cache[1 << LM_CACHE_BITS];
};

INLINE bool is_ctc(const SearchGraph *graph) { return graph->blank >= 0; }

/* Return `allocated`. If it is false, the search fails. */
INLINE bool check_memory(Search *search, bool allocated) {
    if (RARELY(!allocated))
        search->status = NO_MEMORY;
    return allocated;
}

/* The states of a word that is being spelled out: before its first letter, and after. */
extern const State SPELLING[2];
INLINE bool is_spelling(const State *state) { return state == SPELLING || state == SPELLING + 1; }

/* The `lm_state` of a token that has escaped from the n-gram: within a word, and after it, when it may come back. */
enum { ESCAPED = -1, MAY_COME_BACK = -2 };
INLINE bool has_escaped(const Token *token) { return token->lm_state < 0; }

/* scores.c: set `row` and `best_score`, or the status; then list its CTC columns within `beam`, cheapest first,
 * and tell whether it is flat. */
void read_row(Search *search, const void *scores, bool half);
bool list_labels(Search *search, float beam);
bool are_probabilities(const float *row, int32_t n);

/* scores.c: tell whether the row holds no speech, as padding does not. */
bool is_flat(const Search *search);

/* pruning.c. `next` or an HMM's candidates are pruned while they are being made, once there are this many: enough
 * above `max_active` that ordinary frames never are. */
INLINE int64_t crowd_size(const Search *search) { return 3 * (int64_t)search->options.max_active + 1000; }
enum { LABELS_PER_TOKEN = 32 }; /* which is all of an alphabet, and as many as ctc.c can bin */

/* Set the cutoff of `current`, and the next beam; lower the cutoff of `next`; keep the best of some candidates, and
 * return their cutoff; keep the best of some labels, and return their number. */
void prune_current(Search *search);
void prune_next(Search *search);
float prune_candidates(Search *search, Candidates *candidates, float cutoff);
int32_t prune_labels(Search *search, Label *labels, int32_t n);

/* queue.c: add the row, and tell whether the queue is full; take the next frame. */
bool init_queue(FrameQueue *queue, const SearchGraph *graph, const Options *options);
bool enqueue_row(Search *search);
Frame dequeue_frame(Search *search);
void clear_queue(FrameQueue *queue);

/* on_demand.c: score the columns that the tokens can read, set `best_score` among those, and return their number;
 * then make a frame of them, whose true best score is `shortfall` higher. */
int32_t score_wanted(Search *search, const EmissionScores *scores, int32_t frame);
Frame wanted_frame(Search *search, int32_t n, float shortfall);

/* ctc.c and hmm.c: fill `next` with a token and all that it reaches at once; or with the tokens after one frame. */
void ctc_start(Search *search, Token token);
void hmm_start(Search *search, Token token);
void ctc_step(Search *search);
void hmm_step(Search *search, Frame frame);

/* ctc.c: offer `next` a token that has paid for a column, once it has spelled that column's letters. */
void spell_column(Search *search, const Token *token, int32_t column);

/* transducer.c */
void transducer_start(Search *search);
void transducer_free(Predictor *predictor);

/* search.c: begin to fill `next`; make it `current`; note how close the two best `labels` are. */
void open_frame(Search *search);
void close_frame(Search *search);
void note_frame_margin(Search *search);

/* tokens.c: make room in `next`; lower its cutoff for a token that has just been put there. */
bool grow_tokens(Search *search);
void tighten_cutoff(Search *search, int32_t index, float pruning_cost);

/* words.c: pay for the end of a word, and leave its backpointer; for a letter of a word that is spelled out; and for
 * the end of the utterance. False means that the token goes no further. */
bool end_word(Search *search, Token *token, int32_t word, int32_t lm_word);
void start_spelling(const Search *search, Token *token);
bool escape(const Search *search, Token *token);
bool spell_letter(Search *search, Token *token, int32_t letter);
bool end_utterance(const Search *search, Token *token);
void prefetch_word_ends(Search *search, const Candidates *ends);

/* backpointers.c */
bool grow_backpointers(Search *search);
void join_paths(Search *search, Token *winner, const Token *loser);
int32_t common_backpointer(const Search *search);
void drop_unreachable(Search *search);
void collect_garbage(Search *search);

/* endpoint.c: call it after each frame. */
bool at_endpoint(Search *search, int32_t endpoint_frames);

/* backtrace.c */
const Outcome *final_outcome(Search *search, Token token, bool complete);
