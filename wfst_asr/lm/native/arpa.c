/* The n-gram lines of an ARPA file. Its numbers are base-10 logarithms, and ours are costs in nats. */
#include <math.h>

#include "lm/native/vocabulary.h"

static const double LN_10 = 2.302585092994045684;

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static int skip_letters(const char **text, const char *letters) {
    size_t i = 0;
    for (; letters[i]; i++)
        if (((*text)[i] | 0x20) != letters[i])
            return 0;
    *text += i;
    return 1;
}

/* Read a number as a cost, and return what follows it, or NULL. strtod is slow, and depends on the locale. */
static const char *read_cost(const char *text, float *cost) {
    static const double TENTHS[] = {1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11};
    const int negative = *text == '-';
    text += negative || *text == '+';
    double value = INFINITY;
    if (is_digit(text[*text == '.'])) {
        int64_t digits = 0, places = 0;
        const int64_t full = INT64_MAX / 10 - 1;
        for (; is_digit(*text); text++)
            digits < full ? digits = digits * 10 + (*text - '0') : places--;
        if (*text == '.')
            for (text++; is_digit(*text); text++)
                if (digits < full)
                    digits = digits * 10 + (*text - '0'), places++;
        if (skip_letters(&text, "e")) {
            const int sign = *text == '-' ? -1 : 1;
            text += *text == '-' || *text == '+';
            if (!is_digit(*text))
                return NULL;
            int64_t exponent = 0;
            for (; is_digit(*text); text++)
                exponent = exponent < full ? exponent * 10 + (*text - '0') : exponent;
            places -= sign * (exponent < INT32_MAX ? exponent : INT32_MAX);
        }
        value = digits ? (double)digits * (places >= 0 && places < 12 ? TENTHS[places] : pow(10, (double)-places)) : 0;
    } else if (!skip_letters(&text, "infinity") && !skip_letters(&text, "inf"))
        return NULL;
    if (value > 1e20 && !negative)
        return NULL;
    *cost = value > 1e20 ? INFINITY : (float)((negative ? value : 0 - value) * LN_10);
    return ends_field(*text) ? skip_blanks(text) : NULL;
}

int64_t lm_parse_ngrams(LmVocabulary *vocabulary, const char *text, int64_t size, int64_t *offset, int32_t order,
                        int32_t *ids, float *cost, float *backoff) {
    int64_t n = 0;
    for (const char *at; *offset < size; *offset = at + 1 - text) {
        if (*(at = skip_blanks(text + *offset)) == '\n')
            continue;
        if (!(at = read_cost(at, cost + n)))
            return n;
        for (int32_t i = 0; i < order; i++, at = skip_blanks(at)) {
            if (*at == '\n')
                return n;
            if ((*ids++ = read_word(vocabulary, &at)) < 0)
                return -1;
        }
        backoff[n] = 0;
        if (*at != '\n' && (!(at = read_cost(at, backoff + n)) || *at != '\n'))
            return n;
        n++;
    }
    return n;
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
    for (int i = width - 1; i >= 0; i--, whole /= 10)
        out[i] = (char)('0' + whole % 10);
    out += width;
    if (!fraction)
        return out;
    *out = '.';
    for (int i = 7; i > 0; i--, fraction /= 10)
        out[i] = (char)('0' + fraction % 10);
    for (out += 8; out[-1] == '0';)
        out--;
    return out;
}

int64_t lm_format_ngrams(const char *words, const int64_t *starts, int64_t n, int32_t order, const int32_t *ids,
                         const float *cost, const float *backoff, char *out) {
    char *at = out;
    for (int64_t row = 0; row < n; row++) {
        at = write_cost(at, cost[row]);
        for (int32_t i = 0; i < order; i++, ids++) {
            const int64_t start = starts[*ids], length = starts[*ids + 1] - start;
            *at++ = i ? ' ' : '\t';
            for (int64_t done = 0; done < length; done += 16)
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
