/* A beam search over the graphones of a word, a letter at a time from its end. */
#include <stdlib.h>

#include "common/hash.h"
#include "lexicon/native/api.h"
#include "lm/native/advance.h"

typedef struct {
    float cost;
    int32_t state, graphone, previous;
    uint64_t phones_hash; /* a hash of the phones so far; 0 while there are none */
} Guess;

/* Guesses that have read the same letters, cheapest first. */
typedef struct {
    Guess *items;
    int size;
} Layer;

static float cutoff(const Guesser *g, const Layer *layer) {
    if (!layer->size)
        return INFINITY;
    const float limit = layer->items[0].cost + g->beam, worst = layer->items[layer->size - 1].cost;
    return layer->size == g->width && worst < limit ? worst : limit;
}

/* Insert `guess`, which is under the cutoff. Of two in one state only the better stays, unless both may be wanted:
 * that is when they sound different and either variants are asked for or one is still silent. */
static void keep(const Guesser *g, Layer *layer, Guess guess, int variants) {
    int at = 0;
    for (; at < layer->size; at++) {
        const Guess *old = layer->items + at;
        if (old->state == guess.state &&
            (variants > 1 ? old->phones_hash == guess.phones_hash : !old->phones_hash == !guess.phones_hash))
            break;
    }
    if (at < layer->size) {
        if (layer->items[at].cost <= guess.cost)
            return;
    } else if (layer->size < g->width) {
        layer->size++;
    } else {
        at--;
    }
    for (; at && layer->items[at - 1].cost > guess.cost; at--)
        layer->items[at] = layer->items[at - 1];
    layer->items[at] = guess;
}

static uint64_t with_phones(const Guesser *g, uint64_t phones_hash, int32_t graphone) {
    for (int32_t at = g->phones.offsets[graphone + 1] - 1; at >= g->phones.offsets[graphone]; at--)
        phones_hash = hash_append(phones_hash, g->phones.values[at]) | 1;
    return phones_hash;
}

static Layer read_letter(const Guesser *g, Layer from, int32_t letter, int is_last, int variants) {
    Layer to = {from.items + g->width, 0};
    float limit = INFINITY;
    for (int i = 0; i < from.size && from.items[i].cost < limit; i++)
        for (int32_t graphone = g->firsts[letter]; graphone < g->firsts[letter + 1]; graphone++) {
            Guess guess = {from.items[i].cost, 0, graphone, i, 0};
            guess.cost += lm_advance(g->lm, from.items[i].state, graphone, &guess.state);
            if (!(guess.cost < limit))
                continue;
            guess.phones_hash = with_phones(g, from.items[i].phones_hash, graphone);
            if (is_last) {
                guess.cost += lm_advance(g->lm, guess.state, g->lm->end_word, &guess.state);
                guess.state = 0;
                if (!(guess.cost < limit && guess.phones_hash))
                    continue;
            }
            keep(g, &to, guess, variants);
            limit = cutoff(g, &to);
        }
    return to;
}

int guess_words(const Guesser *g, Rows words, int32_t n, int32_t variants, int32_t *found, float *costs,
                int32_t *graphones) {
    Guess *layers = malloc((MAX_GUESSED + 1) * (size_t)g->width * sizeof *layers);
    if (!layers)
        return 0;
    for (int32_t word = 0; word < n; word++) {
        const int32_t *letters = words.values + words.offsets[word];
        const int length = words.offsets[word + 1] - words.offsets[word];
        layers[0] = (Guess){0, g->lm->start, 0, 0, 0};
        Layer layer = {layers, 0 < length && length <= MAX_GUESSED};
        for (int i = length - 1; i >= 0 && layer.size; i--)
            layer = read_letter(g, layer, letters[i], i == 0, variants);
        found[word] = 0;
        for (int rank = 0; rank < layer.size && rank < variants; rank++) {
            if (layer.items[rank].cost > layer.items[0].cost + g->beam)
                break;
            found[word]++;
            *costs++ = layer.items[rank].cost;
            for (int depth = length, at = rank; depth; depth--) {
                const Guess *step = layers + depth * g->width + at;
                *graphones++ = step->graphone;
                at = step->previous;
            }
        }
    }
    free(layers);
    return 1;
}
