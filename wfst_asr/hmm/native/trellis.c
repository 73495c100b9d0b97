/* A trellis's memory. */
#include "hmm/native/trellis.h"

static void take_memory(Trellis *trellis, Trellis *spare) {
    trellis->tokens = spare->tokens;
    trellis->first_token = spare->first_token;
    trellis->shift = spare->shift;
    trellis->token_capacity = spare->token_capacity;
    trellis->frame_capacity = spare->frame_capacity;
    trellis->shift_capacity = spare->shift_capacity;
    spare->tokens = NULL;
    spare->first_token = NULL;
    spare->shift = NULL;
}

Trellis *trellis_new(const HmmGraph *graph, Trellis *spare) {
    Trellis *trellis = calloc(1, sizeof *trellis);
    if (!trellis)
        return NULL;
    size_t states = (size_t)graph->n_states + 1, labels = (size_t)graph->n_labels + 1;
    if (spare)
        take_memory(trellis, spare);
    trellis->graph = *graph;
    trellis->few = graph->n_states <= FEW && graph->first_arc[graph->n_states] == graph->n_states * graph->n_states
                       ? graph->n_states
                       : 0;
    trellis->sum = calloc(states, sizeof *trellis->sum);
    trellis->gamma = calloc(states, sizeof *trellis->gamma);
    trellis->live = calloc(states, sizeof *trellis->live);
    trellis->previous = calloc(states, sizeof *trellis->previous);
    trellis->labels = calloc(labels, sizeof *trellis->labels);
    trellis->place = calloc(labels, sizeof *trellis->place);
    trellis->score = calloc(labels, sizeof *trellis->score);
    trellis->mass = calloc(labels, sizeof *trellis->mass);
    if (trellis->sum && trellis->gamma && trellis->live && trellis->previous && trellis->labels && trellis->place &&
        trellis->score && trellis->mass)
        return trellis;
    trellis_free(trellis);
    return NULL;
}

int64_t trellis_tokens(const Trellis *trellis) { return trellis->token_capacity; }

void trellis_free(Trellis *trellis) {
    void *owned[] = {trellis->tokens, trellis->first_token, trellis->shift, trellis->listed,
                     trellis->sum,    trellis->gamma,       trellis->live,  trellis->previous,
                     trellis->labels, trellis->place,       trellis->score, trellis->mass,
                     trellis};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
}

const Posterior *trellis_posteriors(const Trellis *trellis, int64_t *n) {
    *n = trellis->n_listed;
    return trellis->listed;
}
