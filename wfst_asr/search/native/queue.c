/* The HMM frames that are read and not yet searched: those that the search looks ahead to, and enough to fill its lanes. */
#include "search/native/search.h"

bool queue_init(Queue *queue, const SearchGraph *network, const Options *options) {
    queue->size = options->look_ahead ? options->look_ahead + LANES : 1;
    queue->costs = malloc(((size_t)queue->size + 1) * (size_t)network->n_columns * sizeof *queue->costs);
    return queue->costs && (!options->look_ahead || (queue->outlook = outlook_new(network, options)));
}

INLINE float *row_at(const Search *search, int32_t place) {
    return search->queue.costs + (size_t)place * (size_t)search->network.n_columns;
}

INLINE int32_t place_of(const Queue *queue, int32_t later) { return (queue->first + later) % queue->size; }

VECTORISED bool queue_row(Search *search) {
    Queue *queue = &search->queue;
    const int32_t place = place_of(queue, queue->n++);
    const float *restrict row = search->row, top = queue->tops[place] = search->top;
    float *restrict costs = row_at(search, place);
    for (int32_t i = 0, n = search->network.n_columns; i < n; i++)
        costs[i] = top - row[i];
    return queue->n == queue->size;
}

/* A frame is ready once its look-ahead has come. If none is ready, the utterance has ended, and so all are. */
static void look_ahead(Search *search) {
    Queue *queue = &search->queue;
    const float *rows[MAX_LOOK_AHEAD + LANES];
    for (int32_t later = 1; later < queue->n; later++)
        rows[later - 1] = row_at(search, place_of(queue, later));
    estimate_outlook(queue->outlook, rows, queue->n - 1);
    const int32_t n_ready = queue->n - search->options.look_ahead;
    queue->lane = 0, queue->n_lanes = n_ready > 0 ? n_ready : queue->n;
}

Frame unqueue_frame(Search *search) {
    Queue *queue = &search->queue;
    const float *costs = row_at(search, queue->first);
    Frame frame = {costs, costs, 0};
    if (queue->outlook) {
        if (queue->lane == queue->n_lanes)
            look_ahead(search);
        frame.outlook = row_at(search, queue->size);
        frame.least = add_outlook(queue->outlook, queue->lane++, costs, row_at(search, queue->size));
    }
    search->floor -= queue->tops[queue->first];
    queue->first = place_of(queue, 1), queue->n--;
    return frame;
}

void clear_queue(Queue *queue) { queue->n = queue->lane = queue->n_lanes = 0; }
