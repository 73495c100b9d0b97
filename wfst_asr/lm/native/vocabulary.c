/* Numbers words as they are first met, in a table that stays half empty. */
#include "lm/native/vocabulary.h"

#include <stdlib.h>

static size_t n_slots(const LmVocabulary *vocabulary) {
    return vocabulary->slots ? (size_t)1 << vocabulary->slot_bits : 0;
}

static void insert(LmVocabulary *vocabulary, LmWordSlot slot) {
    const char *word = vocabulary->text + vocabulary->starts[slot.id];
    uint64_t at = first_slot(hash_word(slot.head, word, slot.length), vocabulary->slot_bits);
    while (vocabulary->slots[at].length)
        at = next_slot(at, vocabulary->slot_bits);
    vocabulary->slots[at] = slot;
}

static int grow_table(LmVocabulary *vocabulary) {
    LmWordSlot *old = vocabulary->slots;
    const size_t n_old = n_slots(vocabulary);
    const int32_t bits = old ? vocabulary->slot_bits + 1 : 8;
    int64_t *starts = bits < 31 ? realloc(vocabulary->starts, sizeof *starts << (bits - 1)) : NULL;
    if (!starts)
        return 0;
    vocabulary->starts = starts;
    LmWordSlot *slots = calloc((size_t)1 << bits, sizeof *slots);
    if (!slots)
        return 0;
    vocabulary->slots = slots;
    vocabulary->slot_bits = bits;
    for (size_t i = 0; i < n_old; i++)
        if (old[i].length)
            insert(vocabulary, old[i]);
    free(old);
    return 1;
}

int32_t lm_add_word(LmVocabulary *vocabulary, uint64_t head, const char *word, uint32_t length) {
    if (2 * (size_t)vocabulary->size >= n_slots(vocabulary) && !grow_table(vocabulary))
        return -1;
    const int64_t start = vocabulary->text_size, end = start + length + 1;
    if (end > vocabulary->text_capacity) {
        char *text = realloc(vocabulary->text, 2 * (size_t)end);
        if (!text)
            return -1;
        vocabulary->text = text;
        vocabulary->text_capacity = 2 * end;
    }
    memcpy(vocabulary->text + start, word, length);
    vocabulary->text[end - 1] = '\n';
    vocabulary->text_size = end;
    vocabulary->starts[vocabulary->size] = start;
    insert(vocabulary, (LmWordSlot){head, length, vocabulary->size});
    return vocabulary->size++;
}

void lm_vocabulary_free(LmVocabulary *vocabulary) {
    free(vocabulary->text);
    free(vocabulary->starts);
    free(vocabulary->slots);
}

int64_t lm_tokenize(LmVocabulary *vocabulary, const char *text, int64_t size, int32_t *ids) {
    int64_t n = 0;
    for (const char *end = text + size; text < end; text++) {
        if (!ends_field(*text)) {
            ids[n] = read_word(vocabulary, &text);
            if (ids[n] < 0)
                return -1;
            n++;
        }
        ids[n] = -1;
        n += *text == '\n';
    }
    return n;
}
