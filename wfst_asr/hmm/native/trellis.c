#include "hmm/native/trellis.h"

#include <string.h>

Trellis *trellis_new(const Network *net, Trellis *spare) {
    Trellis *w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    size_t states = (size_t)net->n_states + 1, labels = (size_t)net->n_labels + 1;
    if (spare) {
        w->tokens = spare->tokens, w->first_token = spare->first_token, w->shift = spare->shift;
        w->token_room = spare->token_room, w->frame_room = spare->frame_room, w->shift_room = spare->shift_room;
        spare->tokens = NULL, spare->first_token = NULL, spare->shift = NULL;
    }
    w->net = *net;
    w->few = net->n_states <= FEW && net->first_arc[net->n_states] == net->n_states * net->n_states ? net->n_states : 0;
    w->sum = calloc(states, sizeof *w->sum);
    w->gamma = calloc(states, sizeof *w->gamma);
    w->live = calloc(states, sizeof *w->live);
    w->previous = calloc(states, sizeof *w->previous);
    w->labels = calloc(labels, sizeof *w->labels);
    w->place = calloc(labels, sizeof *w->place);
    w->score = calloc(labels, sizeof *w->score);
    w->mass = calloc(labels, sizeof *w->mass);
    if (w->sum && w->gamma && w->live && w->previous && w->labels && w->place && w->score && w->mass)
        return w;
    trellis_free(w);
    return NULL;
}

int64_t trellis_tokens(const Trellis *w) { return w->token_room; }

void trellis_free(Trellis *w) {
    void *owned[] = {w->tokens,   w->first_token, w->shift, w->listed, w->sum,  w->gamma, w->live,
                     w->previous, w->labels,      w->place, w->score,  w->mass, w};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
}

const Posterior *trellis_posteriors(const Trellis *w, int64_t *n) {
    *n = w->n_listed;
    return w->listed;
}

bool trellis_reserve(void *slot, int64_t *room, int64_t needed, size_t size) {
    if (needed <= *room)
        return true;
    void *items;
    memcpy(&items, slot, sizeof items);
    needed += needed / 2;
    items = realloc(items, (size_t)needed * size);
    if (!items)
        return false;
    memcpy(slot, &items, sizeof items);
    *room = needed;
    return true;
}
