#include "acoustic/native/frontend.h"

#include <float.h>

#include "common/arrays.h"
#include "common/numbers.h"

#define FULL_SCALE 32768.0f
#define EACH_LANE for (size_t l = 0; l < LANES; l++)
enum { LANES = 8 };

typedef struct {
    float lane[LANES];
} Lanes;

/* Nearly normal, with variance 1: the sum of the four bytes of a hash. */
INLINE float noise(uint32_t position) {
    uint32_t bits = (position + 1) * 0x9E3779B9u;
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
    bits ^= bits >> 16;
    const uint32_t pairs = (bits & 0xff00ff) + (bits >> 8 & 0xff00ff);
    return (float)((int32_t)((pairs & 0xffff) + (pairs >> 16)) - 510) * (1 / 147.8f);
}

VECTORISED void scale(const float *restrict samples, size_t n, uint32_t position, float dither, float *restrict scaled) {
    for (size_t i = 0; i < n; i++) {
        const float sample = min_float(samples[i] > -FULL_SCALE ? samples[i] : -FULL_SCALE, FULL_SCALE);
        scaled[i] = sample * FULL_SCALE + dither * noise(position + (uint32_t)i);
    }
}

void scale_samples(const float *samples, int64_t n_samples, int64_t position, float dither, float *scaled) {
    scale(samples, (size_t)n_samples, (uint32_t)position, dither, scaled);
}

INLINE Lanes energy_of(const Lanes *x, size_t length) {
    Lanes sum = {{0}};
    for (size_t i = 0; i < length; i++)
        EACH_LANE sum.lane[l] += x[i].lane[l] * x[i].lane[l];
    return sum;
}

/* Remove the offset, pre-emphasise and window the frames, in place. Return their energies, if they are used. */
INLINE Lanes shape(const MelFrontEnd *front, Lanes *restrict x) {
    const size_t length = front->length;
    const float preemphasis = front->preemphasis;
    Lanes sum = {{0}}, energy = {{0}};
    for (size_t i = 0; front->remove_offset && i < length; i++)
        EACH_LANE sum.lane[l] += x[i].lane[l];
    EACH_LANE sum.lane[l] /= (float)length;
    for (size_t i = 0; i < length; i++)
        EACH_LANE x[i].lane[l] -= sum.lane[l];
    if (front->energy_column >= 0 && front->raw_energy)
        energy = energy_of(x, length);
    Lanes before = x[0];
    for (size_t i = 0; i < length; i++) {
        const Lanes now = x[i];
        const float weight = front->window[i];
        EACH_LANE x[i].lane[l] = (now.lane[l] - preemphasis * before.lane[l]) * weight;
        before = now;
    }
    memset(x + length, 0, (front->padded - length) * sizeof(Lanes));
    return front->energy_column >= 0 && !front->raw_energy ? energy_of(x, length) : energy;
}

/* `a` and `b` are each a real and an imaginary part. */
INLINE void butterfly(Lanes *restrict a, Lanes *restrict b, float cosine, float sine) {
    EACH_LANE {
        const float re = a[0].lane[l] - b[0].lane[l], im = a[1].lane[l] - b[1].lane[l];
        a[0].lane[l] += b[0].lane[l];
        a[1].lane[l] += b[1].lane[l];
        b[0].lane[l] = re * cosine - im * sine;
        b[1].lane[l] = re * sine + im * cosine;
    }
}

/* For a power of two. Pairs of samples are taken as complex numbers, whose transform is then untangled. */
INLINE void fast_power(const MelFrontEnd *front, Lanes *x, size_t *reversed, Lanes *restrict power) {
    const size_t n = front->padded / 2;
    const float *circle = front->circle;
    for (size_t half = n / 2, step = 4; half; half /= 2, step *= 2)
        for (size_t first = 0; first < n; first += 2 * half)
            for (size_t k = 0; k < half; k++)
                butterfly(x + 2 * (first + k), x + 2 * (first + k + half), circle[k * step], circle[k * step + 1]);
    for (size_t k = 0; k < n; k++) {
        const Lanes *a = x + 2 * reversed[k], *b = x + 2 * reversed[(n - k) & (n - 1)];
        const float cosine = circle[2 * k], sine = circle[2 * k + 1];
        EACH_LANE {
            const float odd_re = a[1].lane[l] + b[1].lane[l], odd_im = b[0].lane[l] - a[0].lane[l];
            const float re = a[0].lane[l] + b[0].lane[l] + odd_re * cosine - odd_im * sine;
            const float im = a[1].lane[l] - b[1].lane[l] + odd_re * sine + odd_im * cosine;
            power[k].lane[l] = (re * re + im * im) * 0.25f;
        }
    }
}

/* For any other length, by the definition. */
INLINE void plain_power(const MelFrontEnd *front, const Lanes *x, Lanes *restrict power) {
    const size_t n = front->padded;
    for (size_t k = 0; k < n / 2; k++) {
        Lanes re = {{0}}, im = {{0}};
        for (size_t i = 0, angle = 0; i < n; i++) {
            EACH_LANE re.lane[l] += x[i].lane[l] * front->circle[2 * angle];
            EACH_LANE im.lane[l] += x[i].lane[l] * front->circle[2 * angle + 1];
            angle += angle + k < n ? k : k - n;
        }
        EACH_LANE power[k].lane[l] = re.lane[l] * re.lane[l] + im.lane[l] * im.lane[l];
    }
}

INLINE Lanes weighted_sum(const Lanes *x, const float *weights, size_t count) {
    Lanes sum = {{0}};
    for (size_t i = 0; i < count; i++)
        EACH_LANE sum.lane[l] += x[i].lane[l] * weights[i];
    return sum;
}

INLINE void fill_bins(const MelFrontEnd *front, Lanes *power, size_t n_frames, Lanes *bins) {
    for (int32_t k = 0; !front->use_power && k < front->padded / 2; k++)
        EACH_LANE power[k].lane[l] = sqrtf(power[k].lane[l]);
    const float *weights = front->bin_weights;
    for (int32_t b = 0; b < front->n_bins; b++) {
        const int32_t first = front->bin_ranges[2 * b], count = front->bin_ranges[2 * b + 1] - first;
        bins[b] = weighted_sum(power + first, weights, count);
        weights += count;
    }
    for (int32_t b = 0; front->use_log && b < front->n_bins; b++)
        for (size_t l = 0; l < n_frames; l++)
            bins[b].lane[l] = logf(bins[b].lane[l] > FLT_EPSILON ? bins[b].lane[l] : FLT_EPSILON);
}

VECTORISED void compute(const MelFrontEnd *front, const float *samples, size_t n_frames, Lanes *x, float *features) {
    Lanes *power = x + front->padded, *bins = power + front->padded / 2;
    const float *frames[LANES];
    EACH_LANE frames[l] = samples + (l < n_frames ? l : 0) * front->hop;
    for (int32_t i = 0; i < front->length; i++)
        EACH_LANE x[i].lane[l] = frames[l][i];
    const Lanes energy = shape(front, x);
    if (front->padded & (front->padded - 1))
        plain_power(front, x, power);
    else
        fast_power(front, x, (size_t *)(bins + front->n_bins), power);
    fill_bins(front, power, n_frames, bins);

    const size_t n_bins = front->n_bins, dim = front->dim;
    for (size_t c = 0; c < (front->n_cepstra ? (size_t)front->n_cepstra : n_bins); c++) {
        const Lanes value = front->n_cepstra ? weighted_sum(bins, front->cosines + c * n_bins, n_bins) : bins[c];
        for (size_t l = 0; l < n_frames; l++)
            features[l * dim + front->first_column + c] = value.lane[l];
    }
    for (size_t l = 0; front->energy_column >= 0 && l < n_frames; l++)
        features[l * dim + front->energy_column] = logf(fmaxf(energy.lane[l], front->energy_floor));
}

int32_t mel_features(const MelFrontEnd *front, const float *samples, int64_t n_frames, float *features) {
    const size_t half = front->padded / 2, n_lanes = front->padded + half + front->n_bins;
    char *memory = malloc(CACHE_LINE + n_lanes * sizeof(Lanes) + half * sizeof(size_t));
    if (!memory)
        return 0;
    Lanes *scratch = align_to_cache_line(memory);
    size_t *reversed = (size_t *)(scratch + n_lanes); /* each number's bits */
    reversed[0] = 0;
    for (size_t k = 1; k < half; k++)
        reversed[k] = reversed[k / 2] / 2 + (k & 1) * (half / 2);
    for (int64_t t = 0; t < n_frames; t += LANES) {
        const size_t count = n_frames - t < LANES ? (size_t)(n_frames - t) : LANES;
        compute(front, samples + t * front->hop, count, scratch, features + t * front->dim);
    }
    free(memory);
    return 1;
}
