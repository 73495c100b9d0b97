"""Small models, and scores that say exactly what a test wants heard."""

import numpy as np

from wfst_asr import compile_graph
from wfst_asr.acoustic.hmm_model import HmmModel
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.hmm.topology import FINAL, HmmState, HmmTopology
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import PDF_CLASS, ContextTree, Split, Table
from wfst_asr.lm.estimate import estimate

CHARACTERS = ["<pad>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
PIECES = ["▁the", "▁call", "▁c", "▁a", "at", "nn", "▁", *"abcdefghijklmnopqrstuvwxyz'", "<pad>"]

SENTENCES = [
    "the cat sat on the mat",
    "call the cat",
    "we went to london",
    "they went to london today",
    "new york is a city",
    "you two sat in the hall",
    "all the cats play",
    "a b c",
]


def ngram(sentences=SENTENCES, order=3):
    rows = [sentence.split() for sentence in sentences]
    words = list(dict.fromkeys(word for row in rows for word in row))
    return estimate([words.index(word) for row in rows for word in row], list(map(len, rows)), words, order)


def frames(columns, width, margin=12.0):
    """Return a frame for each column, or for each mapping from columns to how far they fall short of the best."""
    scores = np.full((len(columns), width), -margin, np.float32)
    for row, column in zip(scores, columns, strict=True):
        for index, cost in (column if isinstance(column, dict) else {column: 0}).items():
            row[index] = -cost
    return scores


def speak(text, tokens=CHARACTERS, margin=12.0, doubt=None):
    """Return CTC scores of `text`. `doubt` maps a position in it to other letters and what they cost."""
    rest, blank, columns = (text.upper() + " ").replace(" ", "|"), tokens.index("<pad>"), []
    if "▁" in tokens:
        rest = "▁" + text.lower().replace(" ", "▁")
    size = len(rest)
    while rest:
        token = max((token for token in tokens if rest.startswith(token)), key=len)
        rivals = (doubt or {}).get(size - len(rest), {})
        columns += [{tokens.index(token): 0} | {tokens.index(k): v for k, v in rivals.items()}, blank]
        rest = rest[len(token) :]
    return frames([blank, *columns], len(tokens), margin)


def random_model(rng, phones, width=3, center=1, chain=False):
    """Return an HMM model whose tree asks random questions. `phones` start at id 1, and the first is the silence."""
    two = (HmmState(0, 0, ((0, 0.5), (1, 0.3), (2, 0.2))), HmmState(1, 1, ((1, 0.5), (2, 0.5))), FINAL)
    looping = (HmmState(0, 0, ((0, 0.4), (1, 0.6))), HmmState(1, 1, ((0, 0.2), (1, 0.4), (2, 0.4))), FINAL)
    speech = (HmmState(0, 1, ((0, 0.5), (1, 0.5))), FINAL) if chain else two
    topology = HmmTopology({phone: looping if phone == 1 else speech for phone in range(1, len(phones) + 1)})
    pdfs, keys = iter(range(10_000)), [key for key in range(width) if key != center]

    def grow(depth):
        if not depth or not keys:
            return next(pdfs)
        values = frozenset(rng.choice(len(phones) + 1, len(phones) // 2, replace=False).tolist())
        return Split(int(rng.choice(keys)), values, grow(depth - 1), grow(depth - 1))

    leaves = [Table(PDF_CLASS, (grow(2 * (phone > 0)), grow(2 * (phone > 0)))) for phone in range(len(phones))]
    tree = ContextTree(width, center, Table(center, (None, *leaves)))
    plain = TransitionModel.from_tree(topology, tree)
    odds = rng.uniform(0.2, 1, plain.n_ids + 1)
    log_probs = np.log(odds / np.bincount(plain.tuple_index + 1, odds)[plain.tuple_index + 1])
    return HmmModel(PhoneUnits(TransitionModel(topology, plain.tuples, log_probs), tree, ["<eps>", *phones]))


def letter_phones():
    """Return a triphone model whose phones are letters with word positions, and a lexicon of `SENTENCES` for it."""
    phones = ["SIL", *(f"{letter}_{mark}" for letter in "abcdefghijklmnopqrstuvwxyz" for mark in "BIES")]
    words = {word for sentence in SENTENCES for word in sentence.split()} | {"quiz", "jumbo", "fox", "vague"}
    return random_model(np.random.default_rng(0), phones), {word: " ".join(word) for word in sorted(words)}


def say_phones(model, text, margin=60.0):
    """Return scores of `text` for the model of `letter_phones`."""
    marks = lambda word: ["S"] if len(word) == 1 else ["B", *"I" * (len(word) - 2), "E"]  # noqa: E731
    names = [
        f"{letter}_{mark}" for word in text.lower().split() for letter, mark in zip(word, marks(word), strict=True)
    ]
    ids = [0, 1, *map(model.phones.index, names), 1, 0]
    windows = np.lib.stride_tricks.sliding_window_view(ids, 3)
    columns = np.c_[model.tree.pdfs(windows, 0), model.tree.pdfs(windows, 1)].repeat(2, axis=1)
    return frames(columns.ravel().tolist(), model.transitions.n_pdfs, margin)


class Voice:
    """One kind of model: it compiles graphs, and speaks to them."""

    def __init__(self, kind):
        self.kind = kind
        if kind == "triphones":
            self.model, lexicon = letter_phones()
            self.sources = {"model": self.model, "lexicon": lexicon}
        else:
            self.sources = {"tokens": {"characters": CHARACTERS, "pieces": PIECES}[kind]}

    def compile(self, **options):
        return compile_graph(**self.sources, **options)

    def __call__(self, text):
        return say_phones(self.model, text) if self.kind == "triphones" else speak(text, self.sources["tokens"])
