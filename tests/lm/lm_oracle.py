"""The back-off formula on dictionaries, and random models to try it on."""

import itertools
import math
from collections import Counter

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


def random_sentences(seed, count, n_words=30):
    """Return lines from a Markov chain whose words are as unevenly common as real ones."""
    chain, rng = np.random.default_rng(0), np.random.default_rng(seed)
    weights = chain.gamma(0.3, size=(n_words, n_words)) / np.arange(1, n_words + 1) ** 1.3
    steps = np.cumsum(weights / weights.sum(axis=1, keepdims=True), axis=1)
    lines = []
    for length in rng.integers(1, 12, size=count):
        words = itertools.accumulate(rng.random(length), lambda word, u: steps[word].searchsorted(u), initial=0)
        lines.append(" ".join(f"w{word}" for word in list(words)[1:]))
    return lines


def count_ngrams(lines, order):
    sentences = [("<s>", *line.split(), "</s>") for line in lines]
    return Counter(
        words[at : at + n] for words in sentences for n in range(1, order + 1) for at in range(len(words) - n + 1)
    )


def interpolated(lines, order, method):
    """Return each seen n-gram's probability by the textbook's formulae."""
    counts = count_ngrams(lines, order)
    del counts["<s>",]
    if method == "kneser-ney":
        contexts = Counter(ngram[1:] for ngram in counts)
        counts = {ngram: contexts[ngram] or count for ngram, count in counts.items()}
    probability = {(): 1 / (1 + sum(len(ngram) == 1 for ngram in counts))}
    for n in range(1, order + 1):
        level = {ngram: count for ngram, count in counts.items() if len(ngram) == n}
        times, total, types, spare = Counter(level.values()), Counter(), Counter(), Counter()
        for ngram, count in level.items():
            total[ngram[:-1]] += count
            types[ngram[:-1]] += 1
        own = {}
        for ngram, count in level.items():
            if method == "kneser-ney":
                k, y = min(count, 3), times[1] / (times[1] + 2 * times[2])
                own[ngram] = (count - k + (k + 1) * y * times[k + 1] / times[k]) / total[ngram[:-1]]
            elif n == 1:
                own[ngram] = count / (total[()] + 1)
            elif method == "witten-bell":
                own[ngram] = count / (total[ngram[:-1]] + types[ngram[:-1]])
            else:
                own[ngram] = method[n - 2] * count / total[ngram[:-1]]
            spare[ngram[:-1]] -= own[ngram]
        probability |= {ngram: own[ngram] + (1 + spare[ngram[:-1]]) * probability[ngram[1:]] for ngram in level}
    del probability[()]
    return probability
