/* The scoring loop, included once for each instruction set and kind of cell. A function cannot take the type and
 * the intrinsics of a register as arguments, so the includer defines them:
 *
 *   KERNEL, TARGET    the function's name and attributes
 *   Floats, Ints      a register of each, and LARGER(a, b) for Floats
 *   FRAMES            with two registers' worth of mixtures, the tile of sums that stays in registers
 *   Cell, Cells       float and Floats, or int32_t and Ints
 *   DOT(sum, a, b)    sum + a * b, or for integers sum + the products of both int16 halves
 *
 * Every frame goes through the same arithmetic, so its scores do not depend on the frames beside it. */

TARGET static void KERNEL(const GmmBank *bank, const FrameBlock *block) {
    enum { TILE = FRAMES * 2, WIDE = sizeof(Floats) / sizeof(float), LANES = 2 * WIDE };
    typedef union {
        Floats real;
        Ints bits;
        float lanes[WIDE];
    } Register;
    const size_t depth = block->depth;
    const Cells *group = (const Cells *)bank->rows;
    for (size_t g = 0; g < (size_t)bank->n_groups; g++) {
        const size_t size = (size_t)bank->sizes[g];
        const int32_t *pdfs = bank->pdfs + g * LANES;
        for (size_t first = 0; first < block->n_frames; first += FRAMES) {
            const size_t n_frames = block->n_frames - first < FRAMES ? block->n_frames - first : FRAMES;
            float *scores = block->scores + first * block->n_pdfs;
            const float *scales = block->scales + first;
            const Cells *row = group;
            Floats *densities = block->densities, *end = densities;

            for (size_t k = 0; k < size; k++) {
                const Cell *x = (const Cell *)block->cells + first;
                Cells sums[TILE];
                EACH(i, TILE) sums[i] = SPLAT(Cells, 0);
                for (size_t d = 0; d < depth; d++) {
                    EACH(i, TILE) sums[i] = DOT(sums[i], row[i % 2], SPLAT(Cells, x[i / 2]));
                    row += 2;
                    x += GMM_BLOCK_FRAMES;
                }
                const Floats *tail = (const Floats *)row; /* two registers of scales, and two of offsets */
                EACH(i, TILE) end[i] = TO_FLOATS(sums[i]) * scales[i / 2] * tail[i % 2] + tail[2 + i % 2];
                row += 4;
                end += TILE;
            }
            if (bank->adds) { /* what is there counts as one more Gaussian */
                memset(end, 0, TILE * sizeof(Floats));
                for (size_t f = 0; f < n_frames; f++)
                    for (size_t l = 0; l < LANES; l++)
                        ((float *)end)[f * LANES + l] = scores[f * block->n_pdfs + pdfs[l]] / LN2;
                end += TILE;
            }

            /* Half a tile at a time, so that the maxima and the totals fit in registers together. */
            Register results[TILE];
            for (size_t half = 0; half < TILE; half += FRAMES) {
                Floats best[FRAMES], total[FRAMES];
                EACH(i, FRAMES) best[i] = densities[half + i];
                EACH(i, FRAMES) total[i] = SPLAT(Floats, 0);
                for (const Floats *next = densities + TILE; next < end; next += TILE)
                    EACH(i, FRAMES) best[i] = LARGER(next[half + i], best[i]);
                Floats shift[FRAMES];
                EACH(i, FRAMES) shift[i] = (float)ONE - best[i] * OCTAVE;
                for (const Floats *next = densities; next < end; next += TILE)
                    EACH(i, FRAMES) {
                        /* 2^x within 0.3%, and exact at 0: x in fixed point is nearly its bits, and a parabola bends
                         * the mantissa into shape. */
                        const Floats fixed = next[half + i] * OCTAVE + shift[i];
                        const Ints bits = TO_INTS(LARGER(fixed, SPLAT(Floats, OCTAVE)));
                        const Register power = {.bits = bits & ~MANTISSA}, m = {.bits = (bits & MANTISSA) | ONE};
                        total[i] += power.real * (0.67954000f + m.real * (-0.01931000f + m.real * 0.33977000f));
                    }
                EACH(i, FRAMES) {
                    /* log2 within 2e-5: the exponent, and a quintic for the mantissa. */
                    const Register sum = {total[i]}, mantissa = {.bits = (sum.bits & MANTISSA) | ONE};
                    const Floats f = mantissa.real - 1, high = 0.41524096f + f * (-0.19351039f + f * 0.04526551f);
                    const Floats fraction = f * (1.44187978f + f * (-0.70886388f + f * high));
                    results[half + i].real = (best[i] + (TO_FLOATS((sum.bits >> 23) - 127) + fraction)) * LN2;
                }
            }
            for (size_t f = 0; f < n_frames; f++) {
                EACH(l, LANES) scores[pdfs[l]] = results[2 * f + l / WIDE].lanes[l % WIDE];
                scores += block->n_pdfs;
            }
        }
        group += size * (depth + 2) * 2;
    }
}

#undef KERNEL
#undef Cell
#undef Cells
#undef DOT
