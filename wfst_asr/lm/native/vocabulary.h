/* The lookup of one word, inline because it is most of the work of reading both text and ARPA files. */
#pragma once
#include <string.h>

#include "common/hash.h"
#include "lm/native/api.h"

static inline int is_blank(char c) { return c == ' ' || c == '\t'; }

static inline int ends_field(char c) { return is_blank(c) || c == '\n'; }

static inline const char *skip_blanks(const char *text) {
    while (is_blank(*text))
        text++;
    return text;
}

static inline uint64_t load8(const char *text) {
    uint64_t bytes;
    memcpy(&bytes, text, 8);
    return bytes;
}

/* Return a mask of the bytes before the first that is a space or less, on a little-endian machine. */
static inline uint64_t printable_prefix(uint64_t bytes) {
    const uint64_t low = (bytes - 0x2121212121212121u) & ~bytes & 0x8080808080808080u;
    return ((low & (0 - low)) >> 7) - 1;
}

static inline uint32_t count_bytes(uint64_t mask) {
    return (uint32_t)((mask & 0x0101010101010101u) * 0x0101010101010101u >> 56);
}

static inline uint64_t hash_word(uint64_t head, const char *word, uint32_t length) {
    uint64_t hash = mix(head);
    for (uint32_t at = 8; at < length; at += 8)
        hash = mix(hash ^ hash >> 29 ^ load8(word + (at + 8 < length ? at : length - 8)));
    return hash;
}

int32_t lm_add_word(LmVocabulary *vocabulary, uint64_t head, const char *word, uint32_t length);

/* Return the id of the word at *text, or -1 if out of memory, and move past it. */
static inline int32_t read_word(LmVocabulary *vocabulary, const char **text) {
    const char *word = *text;
    uint64_t head = load8(word);
    const uint64_t mask = printable_prefix(head);
    uint32_t length = count_bytes(mask);
    if (ends_field(word[length])) {
        head &= mask;
    } else {
        while (!ends_field(word[length]))
            length++;
        head &= length < 8 ? ((uint64_t)1 << 8 * length) - 1 : ~(uint64_t)0;
    }
    *text += length;
    /* <unk> may be in capitals, which a space's bit lowers. */
    if (length == 5 && (head | load8("\0   \0\0\0")) == load8("<unk>\0\0")) {
        word = "<unk>";
        head = load8("<unk>\0\0");
    }
    if (vocabulary->slots) {
        const int bits = vocabulary->slot_bits;
        for (uint64_t at = first_slot(hash_word(head, word, length), bits);; at = next_slot(at, bits)) {
            const LmWordSlot slot = vocabulary->slots[at];
            if (slot.head == head && slot.length == length &&
                (length <= 8 || !memcmp(vocabulary->text + vocabulary->starts[slot.id] + 8, word + 8, length - 8)))
                return slot.id;
            if (!slot.length)
                break;
        }
    }
    return lm_add_word(vocabulary, head, word, length);
}
