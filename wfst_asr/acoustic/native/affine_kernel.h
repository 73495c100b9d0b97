/* The product's loop, included once for each instruction set and kind of cell. The includer defines:
 *
 *   KERNEL, TARGET    the function's name and attributes
 *   Floats            a register
 *   ROWS              with two registers' worth of outputs, the sums that stay in registers
 *   Cell, Cells       float and Floats, or int32_t and a register of them
 *   DOT(sum, a, b)    sum + a * b, or for integers sum + the products of both int16 halves */

TARGET static void KERNEL(const Tile *tile, const float *weights) {
    enum { WIDE = sizeof(Floats) / sizeof(float), REGISTERS_A_ROW = NNET_PANEL / WIDE };
    const size_t n_cells = tile->n_cells, stride = tile->stride;
    for (size_t panel = 0; panel < tile->n_panels; panel++) {
        for (size_t part = 0; part < REGISTERS_A_ROW; part += 2) {
            for (size_t first = 0; first < tile->n_rows; first += ROWS) {
                const Cells *w = (const Cells *)weights + part;
                const Cell *x = (const Cell *)tile->cells + first * stride;
                Cells sums[2 * ROWS];
                EACH(i, 2 * ROWS) sums[i] = SPLAT(Cells, 0);
                for (size_t k = 0; k < n_cells; k++) {
                    PREFETCH((const char *)w + WEIGHTS_AHEAD);
                    PREFETCH((const char *)w + WEIGHTS_AHEAD + CACHE_LINE);
                    EACH(i, 2 * ROWS) sums[i] = DOT(sums[i], w[i % 2], SPLAT(Cells, x[i / 2 * stride + k]));
                    w += REGISTERS_A_ROW;
                }
                const Floats *scale = (const Floats *)w, *bias = scale + REGISTERS_A_ROW;
                EACH(i, 2 * ROWS) {
                    const size_t row = first + i / 2;
                    Floats *results = (Floats *)tile->results + (row * tile->n_panels + panel) * REGISTERS_A_ROW;
                    results[part + i % 2] = TO_FLOATS(sums[i]) * tile->scales[row] * scale[i % 2] + bias[i % 2];
                }
            }
        }
        weights += (n_cells + 2) * NNET_PANEL;
    }
}

#undef KERNEL
#undef Cell
#undef Cells
#undef DOT
