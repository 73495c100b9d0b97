/* The product of a few rows and a layer's weights. */
#pragma once
#include <stddef.h>

#include "acoustic/native/nnet.h"

enum { TILE_ROWS = 8 };

typedef struct {
    size_t n_rows, n_cells, n_panels;
    const void *cells; /* [TILE_ROWS][stride] */
    size_t stride;
    float scales[TILE_ROWS]; /* what one unit of each row's cells is worth */
    float *results;          /* [TILE_ROWS][n_panels * NNET_PANEL] */
} Tile;

/* Rows past `n_rows` may be computed too, from whatever their cells hold. */
void multiply_tile(const Tile *tile, const float *weights, int32_t instructions, int32_t quantized);
