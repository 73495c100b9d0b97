/* Runs a neural network over frames as they arrive. Each layer keeps its latest frames in a ring, so none is computed
 * twice. Every frame goes through the same arithmetic, so its values do not depend on the frames computed beside it.
 *
 * Time t counts input frames, and is negative in the padding before the first. The tables are trusted. */
#pragma once
#include <stdint.h>

enum {
    NNET_ZEROS,
    NNET_COPY,
    NNET_AFFINE,
    NNET_SIGMOID,
    NNET_TANH,
    NNET_PRODUCT,     /* of the input's two halves */
    NNET_NORM,        /* the Euclidean norm of each block */
    NNET_NORMALIZE,   /* each block over its root mean square */
    NNET_LOG_SOFTMAX,
};
enum {
    NNET_PANEL = 32, /* outputs whose weights lie side by side */
    NNET_STEP = 48,  /* the most frames by which one layer runs ahead of the next */
    /* The norms of a quantized input and of an output's weights, before rounding. Their product fits 32 bits. */
    NNET_INPUT_NORM = 32700,
    NNET_WEIGHT_NORM = 65000,
};

/* Some columns of a layer at time t + offset. */
typedef struct {
    int32_t source, offset, column, width;
    int32_t target, scales; /* of an addend: its first column in the result, and where its factors are in `numbers` */
} NnetTerm;

/* result = max(operation(inputs, end to end), 0 if relu) * gain + shift + addends.
 *
 * A convolution does this for each of its `heights`, with its inputs `height_step` columns further on each time, and
 * zeros where they leave their layer. */
typedef struct {
    int32_t operation, dim, depth; /* depth is the width of the inputs */
    int32_t inputs, addends, end;  /* two ranges of terms */
    int32_t block, heights, height_step, relu;
    int32_t gains;   /* in `numbers`: [gain, shift][dim] */
    int32_t weights; /* in `numbers`, for each panel: [cells, scale, bias][NNET_PANEL] */
    int32_t quantized; /* a cell is two int16, for two inputs, and not one float */
    int32_t first;     /* its earliest time; before that it is zeros */
    int32_t delay;     /* time t can be computed once the input has t + delay */
    int32_t phases;    /* bit t % subsampling is set if time t is needed */
    int32_t loop_size, loop_step; /* so many layers, from this one, take turns at so many frames */
    int32_t ring, ring_rows, ring_stride;
} NnetLayer;

typedef struct {
    int32_t instructions, n_layers, subsampling;
    const NnetLayer *layers; /* the first is the input, and the last the output */
    const NnetTerm *terms;
    const float *numbers; /* starts on a cache line */
} Nnet;

typedef struct NnetStream NnetStream;

/* Returns NULL if out of memory. */
NnetStream *nnet_new(const Nnet *nnet);
void nnet_free(NnetStream *stream);

/* Returns the row that the caller fills with the input at time t. */
float *nnet_input(NnetStream *stream, int64_t t);

/* Computes all that the input before time `end` allows. Appends the new frames to `output`, and returns how many. */
int32_t nnet_advance(NnetStream *stream, int64_t end, float *output);
