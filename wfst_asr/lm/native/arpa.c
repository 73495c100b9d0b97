/* The n-gram lines of an ARPA file. Its numbers are base-10 logarithms, and ours are costs in nats. */
#include <math.h>

#include "lm/native/vocabulary.h"

static const double LN_10 = 2.302585092994045684;
static const double LARGEST_LOG = 1e20; /* beyond it, a number stands for infinity */

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static int skip_letters(const char **text, const char *letters) {
    size_t i = 0;
    for (; letters[i]; i++)
        if (((*text)[i] | 0x20) != letters[i])
            return 0;
    *text += i;
    return 1;
}

/* Add the digits at *text to `*value`, and move past them. Return how many were too many for it to hold. */
static inline int64_t read_digits(const char **text, int64_t *value) {
    int64_t n_dropped = 0;
    for (; is_digit(**text); *text += 1)
        if (*value < INT64_MAX / 10 - 1)
            *value = *value * 10 + (**text - '0');
        else
            n_dropped++;
    return n_dropped;
}

/* Read a number with no sign, and return what follows it, or NULL. strtod is slow, and depends on the locale. */
static inline const char *read_magnitude(const char *text, double *value) {
    static const double TENTHS[] = {1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11};
    if (!is_digit(text[*text == '.'])) {
        *value = INFINITY;
        return skip_letters(&text, "infinity") || skip_letters(&text, "inf") ? text : NULL;
    }
    int64_t digits = 0;
    int64_t places = -read_digits(&text, &digits);
    if (*text == '.') {
        text++;
        const char *fraction = text;
        const int64_t n_dropped = read_digits(&text, &digits);
        places += text - fraction - n_dropped;
    }
    if (skip_letters(&text, "e")) {
        const int sign = *text == '-' ? -1 : 1;
        text += *text == '-' || *text == '+';
        if (!is_digit(*text))
            return NULL;
        int64_t exponent = 0;
        read_digits(&text, &exponent);
        places -= sign * (exponent < INT32_MAX ? exponent : INT32_MAX);
    }
    const double unit = places >= 0 && places < 12 ? TENTHS[places] : pow(10, (double)-places);
    *value = digits ? (double)digits * unit : 0;
    return text;
}

/* Read a field as a cost, and return the start of the next, or NULL. */
static const char *read_cost(const char *text, float *cost) {
    const int negative = *text == '-';
    double value;
    text = read_magnitude(text + (negative || *text == '+'), &value);
    if (!text || (value > LARGEST_LOG && !negative))
        return NULL;
    *cost = value > LARGEST_LOG ? INFINITY : (float)((negative ? value : 0 - value) * LN_10);
    return ends_field(*text) ? skip_blanks(text) : NULL;
}

int64_t lm_parse_ngrams(LmVocabulary *vocabulary, const char *text, int64_t size, int64_t *offset, int32_t order,
                        int32_t *ids, float *cost, float *backoff) {
    int64_t n = 0;
    for (const char *at; *offset < size; *offset = at + 1 - text) {
        at = skip_blanks(text + *offset);
        if (*at == '\n')
            continue;
        at = read_cost(at, cost + n);
        if (!at)
            return n;
        for (int32_t i = 0; i < order; i++) {
            if (*at == '\n')
                return n;
            const int32_t id = read_word(vocabulary, &at);
            if (id < 0)
                return -1;
            ids[n * order + i] = id;
            at = skip_blanks(at);
        }
        backoff[n] = 0;
        if (*at != '\n')
            at = read_cost(at, backoff + n);
        if (!at || *at != '\n')
            return n;
        n++;
    }
    return n;
}

/* Write exactly `width` digits, and return what follows them. */
static inline char *write_digits(char *out, uint32_t value, int width) {
    for (int i = width - 1; i >= 0; i--) {
        out[i] = (char)('0' + value % 10);
        value /= 10;
    }
    return out + width;
}

/* Write seven decimals, less trailing zeros. Zero probability is -99, since not every reader takes -inf. */
static char *write_cost(char *out, float cost) {
    const double value = cost < 1e9f ? fmin(fabs(cost / LN_10), 1e9) : 99;
    const uint64_t scaled = (uint64_t)(value * 1e7 + 0.5);
    uint32_t whole = (uint32_t)(scaled / 10000000), fraction = (uint32_t)(scaled % 10000000);
    *out = '-';
    out += cost > 0 && scaled;
    int width = 1;
    for (uint32_t rest = whole; rest >= 10; rest /= 10)
        width++;
    out = write_digits(out, whole, width);
    if (!fraction)
        return out;
    *out = '.';
    out = write_digits(out + 1, fraction, 7);
    while (out[-1] == '0')
        out--;
    return out;
}

int64_t lm_format_ngrams(const char *words, const int64_t *starts, int64_t n, int32_t order, const int32_t *ids,
                         const float *cost, const float *backoff, char *out) {
    char *at = out;
    for (int64_t row = 0; row < n; row++) {
        at = write_cost(at, cost[row]);
        for (int32_t i = 0; i < order; i++) {
            const int32_t id = ids[row * order + i];
            const int64_t start = starts[id], length = starts[id + 1] - start;
            *at++ = i ? ' ' : '\t';
            for (int64_t done = 0; done < length; done += 16) /* a copy of fixed size is one instruction */
                memcpy(at + done, words + start + done, 16);
            at += length;
        }
        if (backoff[row] != 0) {
            *at++ = '\t';
            at = write_cost(at, backoff[row]);
        }
        *at++ = '\n';
    }
    return at - out;
}
