/* Takes each layer of a network through the times that its input allows. */
#include "acoustic/native/nnet.h"

#include <float.h>

#include "acoustic/native/affine.h"
#include "common/arrays.h"
#include "common/numbers.h"

#define MIN_MEAN_SQUARE 0x1p-66f /* as in Kaldi's NormalizeComponent */
enum { LANES = 32 };

struct NnetStream {
    const Nnet *nnet;
    int64_t done;                    /* the input before this time has been used */
    float *rings, *inputs, *results; /* the last two have TILE_ROWS rows */
    int16_t *quantized;
    char memory[];
};

typedef struct {
    int64_t t;
    int32_t height;
} Place;

INLINE size_t padded(size_t size) { return (size + NNET_PANEL - 1) / NNET_PANEL * NNET_PANEL; }

INLINE int64_t modulo(int64_t a, int64_t b) {
    const int64_t rest = a % b;
    return rest < 0 ? rest + b : rest;
}

INLINE float *row_of(const NnetStream *stream, const NnetLayer *layer, int64_t t) {
    return stream->rings + layer->ring + modulo(t, layer->ring_rows) * layer->ring_stride;
}

NnetStream *nnet_new(const Nnet *nnet) {
    const NnetLayer *last = nnet->layers + nnet->n_layers - 1;
    size_t widest = 0;
    for (const NnetLayer *layer = nnet->layers; layer <= last; layer++)
        widest = max_int((int32_t)widest, max_int(layer->dim, layer->depth));
    const size_t rings = last->ring + (size_t)last->ring_rows * last->ring_stride, tile = TILE_ROWS * padded(widest);
    NnetStream *stream = calloc(1, sizeof *stream + CACHE_LINE + (rings + 3 * tile) * sizeof(float));
    if (!stream)
        return NULL;
    stream->nnet = nnet;
    stream->done = nnet->layers->first;
    stream->rings = align_to_cache_line(stream->memory);
    stream->inputs = stream->rings + rings;
    stream->results = stream->inputs + tile;
    stream->quantized = (int16_t *)(stream->results + tile);
    return stream;
}

void nnet_free(NnetStream *stream) { free(stream); }

float *nnet_input(NnetStream *stream, int64_t t) { return row_of(stream, stream->nnet->layers, t); }

INLINE void gather(const NnetStream *stream, const NnetLayer *layer, Place place, float *inputs) {
    const Nnet *nnet = stream->nnet;
    for (const NnetTerm *term = nnet->terms + layer->inputs; term < nnet->terms + layer->addends; term++) {
        const NnetLayer *source = nnet->layers + term->source;
        const int32_t column = term->column + place.height * layer->height_step;
        if (column < 0 || column >= source->dim)
            memset(inputs, 0, term->width * sizeof(float));
        else
            memcpy(inputs, row_of(stream, source, place.t + term->offset) + column, term->width * sizeof(float));
        inputs += term->width;
    }
    for (size_t i = layer->depth; i < padded(layer->depth); i++)
        *inputs++ = 0;
}

/* Each row has its own scale, which is returned. `size` is a multiple of LANES. */
INLINE float quantize(const float *restrict row, size_t size, int16_t *restrict cells) {
    float squares[LANES] = {0};
    for (size_t i = 0; i < size; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            squares[lane] += row[i + lane] * row[i + lane];
    for (size_t half = LANES / 2; half; half /= 2)
        for (size_t lane = 0; lane < half; lane++)
            squares[lane] += squares[lane + half];
    if (RARELY(!(squares[0] <= FLT_MAX)))
        return NAN;
    const float scale = sqrtf(squares[0] + 1e-20f) / (float)NNET_INPUT_NORM, gain = 1 / scale;
    for (size_t i = 0; i < size; i++)
        cells[i] = (int16_t)as_bits(row[i] * gain + 0x1.8p23f); /* which rounds it into the mantissa's low bits */
    return scale;
}

INLINE void multiply(NnetStream *stream, const NnetLayer *layer, size_t n_rows) {
    const size_t stride = padded(layer->depth), n_panels = padded(layer->dim / layer->heights) / NNET_PANEL;
    Tile tile = {n_rows, layer->depth, n_panels, stream->inputs, stride, .results = stream->results};
    for (size_t r = 0; r < n_rows; r++)
        tile.scales[r] =
            layer->quantized ? quantize(stream->inputs + r * stride, stride, stream->quantized + r * stride) : 1;
    if (layer->quantized) {
        tile.cells = stream->quantized;
        tile.n_cells = (layer->depth + 1) / 2;
        tile.stride = stride / 2;
    }
    multiply_tile(&tile, stream->nnet->numbers + layer->weights, stream->nnet->instructions, layer->quantized);
}

INLINE float sum_of_squares(const float *x, int32_t size) {
    double sum = 0;
    for (int32_t i = 0; i < size; i++)
        sum += x[i] * x[i];
    return (float)sum;
}

INLINE void log_softmax(const float *x, int32_t size, float *y) {
    float largest = x[0];
    for (int32_t i = 1; i < size; i++)
        largest = x[i] > largest ? x[i] : largest;
    double sum = 0;
    for (int32_t i = 0; i < size; i++)
        sum += expf(x[i] - largest);
    const float total = largest + (float)log(sum);
    for (int32_t i = 0; i < size; i++)
        y[i] = x[i] - total;
}

/* Any operation but the affine one. */
INLINE void operate(const NnetLayer *layer, const float *restrict x, float *restrict y) {
    const int32_t dim = layer->dim, block = layer->block;
    switch (layer->operation) {
    case NNET_ZEROS:
        memset(y, 0, dim * sizeof(float));
        break;
    case NNET_COPY:
        memcpy(y, x, dim * sizeof(float));
        break;
    case NNET_SIGMOID:
        for (int32_t i = 0; i < dim; i++)
            y[i] = 1 / (1 + expf(-x[i]));
        break;
    case NNET_TANH:
        for (int32_t i = 0; i < dim; i++)
            y[i] = 1 - 2 / (1 + expf(2 * x[i]));
        break;
    case NNET_PRODUCT:
        for (int32_t i = 0; i < dim; i++)
            y[i] = x[i] * x[dim + i];
        break;
    case NNET_NORM:
        for (int32_t i = 0; i < dim; i++)
            y[i] = sqrtf(sum_of_squares(x + i * block, block));
        break;
    case NNET_NORMALIZE:
        for (int32_t first = 0; first < dim; first += block) {
            const float gain = 1 / sqrtf(fmaxf(sum_of_squares(x + first, block) / (float)block, MIN_MEAN_SQUARE));
            for (int32_t i = first; i < first + block; i++)
                y[i] = x[i] * gain;
        }
        break;
    case NNET_LOG_SOFTMAX:
        log_softmax(x, dim, y);
    }
}

INLINE void store(const NnetStream *stream, const NnetLayer *layer, Place place, const float *restrict result) {
    const Nnet *nnet = stream->nnet;
    const size_t width = layer->dim / layer->heights, column = place.height * width;
    const float *gain = nnet->numbers + layer->gains + column, *shift = gain + layer->dim;
    const float least = layer->relu ? 0 : -INFINITY;
    float *restrict row = row_of(stream, layer, place.t);
    for (size_t i = 0; i < width; i++)
        row[column + i] = (least > result[i] ? least : result[i]) * gain[i] + shift[i];
    if (place.height + 1 < layer->heights)
        return;
    for (const NnetTerm *term = nnet->terms + layer->addends; term < nnet->terms + layer->end; term++) {
        const float *addend = row_of(stream, nnet->layers + term->source, place.t + term->offset) + term->column;
        const float *scales = nnet->numbers + term->scales;
        float *target = row + term->target;
        for (size_t i = 0, size = term->width; i < size; i++)
            target[i] += addend[i] * scales[i];
    }
}

VECTORISED void compute_tile(NnetStream *stream, const NnetLayer *layer, const Place *places, size_t n_rows) {
    const size_t depth = padded(layer->depth), width = padded(layer->dim / layer->heights);
    for (size_t r = 0; r < n_rows; r++)
        gather(stream, layer, places[r], stream->inputs + r * depth);
    if (layer->operation == NNET_AFFINE)
        multiply(stream, layer, n_rows);
    for (size_t r = 0; r < n_rows; r++) {
        if (layer->operation != NNET_AFFINE)
            operate(layer, stream->inputs + r * depth, stream->results + r * width);
        store(stream, layer, places[r], stream->results + r * width);
    }
}

INLINE bool is_needed(const Nnet *nnet, const NnetLayer *layer, int64_t t) {
    return t >= layer->first && layer->phases >> modulo(t, nnet->subsampling) & 1;
}

/* Compute what the input from `begin` to `end` adds to a layer. */
static void compute(NnetStream *stream, const NnetLayer *layer, int64_t begin, int64_t end) {
    Place places[TILE_ROWS];
    size_t n_rows = 0;
    for (int64_t t = begin - layer->delay; t < end - layer->delay; t++) {
        if (!is_needed(stream->nnet, layer, t))
            continue;
        for (int32_t height = 0; height < layer->heights; height++) {
            places[n_rows++] = (Place){t, height};
            if (n_rows == TILE_ROWS) {
                compute_tile(stream, layer, places, n_rows);
                n_rows = 0;
            }
        }
    }
    if (n_rows)
        compute_tile(stream, layer, places, n_rows);
}

INLINE int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

int32_t nnet_advance(NnetStream *stream, int64_t end, float *output) {
    const Nnet *nnet = stream->nnet;
    const NnetLayer *last = nnet->layers + nnet->n_layers - 1;
    int32_t n_frames = 0;
    while (stream->done < end) {
        const int64_t begin = stream->done, stop = earlier(begin + NNET_STEP, end);
        for (const NnetLayer *loop = nnet->layers + 1; loop <= last; loop += loop->loop_size)
            for (int64_t t = begin; t < stop; t += loop->loop_step)
                for (int32_t i = 0; i < loop->loop_size; i++)
                    compute(stream, loop + i, t, earlier(t + loop->loop_step, stop));
        for (int64_t t = begin - last->delay; t < stop - last->delay; t++)
            if (t >= 0 && t % nnet->subsampling == 0)
                memcpy(output + (size_t)n_frames++ * last->dim, row_of(stream, last, t), last->dim * sizeof(float));
        stream->done = stop;
    }
    return n_frames;
}
