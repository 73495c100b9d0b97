/* The scoring loop, included once for each instruction set and kind of cell. The includer defines:
 *
 *   KERNEL, TARGET     the function's name and attributes
 *   LANES, FRAMES      the tile of sums that stays in registers
 *   Cell, Vector       a 32-bit sum, and as many of them as a register holds
 *   SPLAT(cell)        a vector with the cell in each lane
 *   DOT(sum, a, b)     sum + a * b, or for integers sum + both products of the int16 halves
 *
 * Every frame goes through the same arithmetic, so its scores do not depend on the frames beside it. */

TARGET static void KERNEL(const GmmBank *bank, const Block *block) {
    enum { WIDE = sizeof(Vector) / sizeof(Cell), COLUMNS = LANES / WIDE, TILE = FRAMES * LANES };
    const int32_t depth = block->depth;
    const float *group = bank->rows;
    for (int32_t g = 0; g < bank->n_groups; g++) {
        const int32_t size = bank->sizes[g];
        const int32_t *pdfs = bank->pdfs + (size_t)g * LANES;
        for (int32_t first = 0; first < block->n_frames; first += FRAMES) {
            const Cell *frames = (const Cell *)block->cells + first;
            const float *row = group;
            ALIGNED float best[TILE], total[TILE];
            for (int i = 0; i < TILE; i++)
                best[i] = -FLT_MAX, total[i] = 0;

            for (int32_t k = 0; k < size; k++, row += 2 * LANES) {
                Vector sums[FRAMES * COLUMNS];
                UNROLL for (int i = 0; i < FRAMES * COLUMNS; i++) sums[i] = SPLAT((Cell)0);
                for (int32_t d = 0; d < depth; d++, row += LANES) {
                    UNROLL for (int f = 0; f < FRAMES; f++) {
                        const Vector x = SPLAT(frames[d * GMM_BLOCK_FRAMES + f]);
                        UNROLL for (int c = 0; c < COLUMNS; c++)
                            sums[f * COLUMNS + c] = DOT(sums[f * COLUMNS + c], ((const Vector *)row)[c], x);
                    }
                }
                union {
                    Vector vectors[FRAMES * COLUMNS];
                    Cell cells[TILE];
                } tile;
                UNROLL for (int i = 0; i < FRAMES * COLUMNS; i++) tile.vectors[i] = sums[i];
                float *restrict densities = block->densities + (size_t)k * TILE;
                for (int f = 0; f < FRAMES; f++) {
                    const float scale = block->scales[first + f];
                    LANEWISE for (int l = 0; l < LANES; l++) {
                        const int i = f * LANES + l;
                        const float density = (float)tile.cells[i] * scale * row[l] + row[LANES + l];
                        densities[i] = density;
                        best[i] = LARGER(density, best[i]);
                    }
                }
            }

            for (int32_t k = 0; k < size; k++) {
                const float *restrict densities = block->densities + (size_t)k * TILE;
                for (int i = 0; i < TILE; i++)
                    total[i] += power_of_two(densities[i] - best[i]);
            }
            for (int i = 0; i < TILE; i++)
                total[i] = (best[i] + logarithm_of(total[i])) * LN2;
            for (int f = 0; f < FRAMES && first + f < block->n_frames; f++) {
                float *restrict scores = block->scores + (size_t)(first + f) * block->n_pdfs;
                UNROLL for (int l = 0; l < LANES; l++) scores[pdfs[l]] = total[f * LANES + l];
            }
        }
        group += (size_t)size * (depth + 2) * LANES;
    }
}

#undef KERNEL
#undef Cell
#undef Vector
#undef SPLAT
#undef DOT
