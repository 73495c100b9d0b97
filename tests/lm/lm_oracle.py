"""The back-off formula on dictionaries, and random models to try it on."""

import itertools
import math

import numpy as np

LN_10 = math.log(10)


def entries(model):
    """Return {words: (cost, back-off cost)}."""
    return {
        tuple(model.words[i] for i in ids): (float(cost), float(backoff))
        for order in range(1, model.order + 1)
        for rows in model.rows(order)
        for ids, cost, backoff in zip(*rows, strict=True)
    }


def parse(text):
    table, order = {}, 0
    for line in text.split("\\data\\\n")[-1].splitlines():
        if line.endswith("-grams:"):
            order = int(line[1:-7])
        elif order and len(parts := line.replace("<UNK>", "<unk>").split()) > order:
            backoff = float(parts[order + 1]) if len(parts) > order + 1 else 0
            table[tuple(parts[1 : order + 1])] = (-float(parts[0]) * LN_10, -backoff * LN_10)
    return table


def word_cost(table, ngram):
    if ngram in table or not ngram:
        return table.get(ngram, (math.inf,))[0]
    return table.get(ngram[:-1], (0, 0))[1] + word_cost(table, ngram[1:])


def sentence_cost(table, order, words):
    words = ("<s>", *words, "</s>")
    return sum(word_cost(table, words[max(0, end - order) : end]) for end in range(2, len(words) + 1))


def automaton_cost(automaton, vocabulary, words):
    total, state = 0.0, automaton.start
    for word in (*words, "</s>"):
        cost, state = automaton.advance(state, vocabulary.index(word))
        total += float(cost)
    return total


def random_arpa(seed, order, words="abcd"):
    """Return an unnormalised model, shuffled, in which any context or suffix may be missing."""
    rng = np.random.default_rng(seed)
    levels = [[(word,) for word in ("<s>", "</s>", *words)]]
    for n in range(2, order + 1):
        every = itertools.product(("<s>", *words), *[words] * (n - 2), (*words, "</s>"))
        levels.append([ngram for ngram in every if rng.random() < 0.7 / n])
    lines = ["\\data\\", *(f"ngram {n}={len(level)}" for n, level in enumerate(levels, 1))]
    for n, level in enumerate(levels, 1):
        lines.append(f"\\{n}-grams:")
        for i in rng.permutation(len(level)):
            backoff = f"\t{rng.uniform(-1, 0.3):.4f}" if n < order and rng.random() < 0.8 else ""
            lines.append(f"{rng.uniform(-3, 0):.4f}\t{' '.join(level[i])}{backoff}")
    return "\n".join([*lines, "\\end\\\n"])


def history_sums(model):
    """Return the total probability of all words after each listed history."""
    histories = np.arange(model.bounds[-2], dtype=np.int32)
    every = np.arange(len(model.words), dtype=np.int32)
    costs = model.step(np.repeat(histories, len(every)), np.tile(every, len(histories)))[1]
    return np.exp(-costs.astype(float)).reshape(len(histories), -1).sum(axis=1)
