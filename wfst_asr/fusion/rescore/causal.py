"""Sentences' costs under a Hugging Face causal language model.

The best sentences differ in a few words, so they are scored as one tree of tokens, in which each token attends to its
ancestors only. What they begin with is then computed once.
"""

import re
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.hub import architectures
from wfst_asr.acoustic.torch_model import load_network
from wfst_asr.errors import UnsupportedError

MAX_TOKENS = 1024  # in one pass through the network; a longer sentence is scored in parts, each without the one before

_ROWS_AT_ONCE = 128  # of log-probabilities, each as wide as the vocabulary
_PRONOUN = re.compile(r"i('\w+)?")
_END = "."

Tokens = tuple[int, ...]


class CausalModel:
    """`device` is torch's; by default it is the GPU if there is one."""

    def __init__(self, name: str, device: str | None = None) -> None:
        if not any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in architectures(name)):
            raise UnsupportedError(f"{name}: this is no causal language model; try one such as openai-community/gpt2")
        self._network, self._tokenizer = load_network(name, "AutoModelForCausalLM", "AutoTokenizer", device=device)
        starts = (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id)
        self._start = next((token for token in starts if token is not None), 0)
        self._longest = min(MAX_TOKENS, getattr(self._network.config, "max_position_embeddings", MAX_TOKENS))
        self._lock = threading.Lock()
        self._takes_trees = self._scores_trees_rightly()

    def word_costs(self, sentences: Sequence[Sequence[str]]) -> list[NDArray[np.float64]]:
        """Return the cost of each word of each sentence, and then that of its end."""
        texts, starts = zip(*map(_as_prose, sentences), strict=True)
        with self._lock:
            encoded = self._tokenizer(list(texts), add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            size = self._longest
            parts = [[tuple(ids[i : i + size]) for i in range(0, len(ids), size)] for ids in encoded["input_ids"]]
            costs = self._token_costs([part for row in parts for part in row], self._takes_trees)
        rows: list[NDArray[Any]] = []
        for row, offsets, places in zip(parts, encoded["offset_mapping"], starts, strict=True):
            owners = np.searchsorted(places, [end - 1 for _, end in offsets], "right") - 1
            rows.append(np.bincount(owners.clip(0), np.concatenate([costs[part] for part in row]), len(places)))
        return rows

    def _token_costs(self, rows: Sequence[Tokens], as_trees: bool) -> dict[Tokens, NDArray[Any]]:
        costs: dict[Tokens, NDArray[Any]] = {}
        tree = _Tree(self._start)
        for row in sorted(set(rows)):
            if tree.rows and (not as_trees or len(tree.tokens) + len(row) > MAX_TOKENS):
                costs |= self._run(tree)
                tree = _Tree(self._start)
            tree.add(row)
        return costs | self._run(tree)

    def _run(self, tree: "_Tree") -> dict[Tokens, NDArray[Any]]:
        import torch

        def tensor(array: Any) -> Any:
            return torch.as_tensor(array, device=self._network.device)

        inputs = {"input_ids": tensor([tree.tokens])}
        if len(tree.rows) > 1:
            sees = tree.ancestors()
            mask = np.where(sees, 0, np.finfo(np.float32).min).astype(np.float32)
            inputs |= {"attention_mask": tensor(mask)[None, None], "position_ids": tensor(sees.sum(1) - 1)[None]}
        with torch.inference_mode():
            logits = self._network(**inputs, use_cache=False).logits[0]
            totals = torch.cat([block.logsumexp(-1) for block in logits.split(_ROWS_AT_ONCE)])
            return {row: (totals[nodes] - logits[nodes, list(row)]).cpu().numpy() for row, nodes in tree.rows.items()}

    def _scores_trees_rightly(self) -> bool:
        """Recurrent models, and some with windows or relative positions, cannot take a mask of our own."""
        rows = [(1, 2, 3, 4), (1, 3, 2, 4), (2, 4)]
        plain = self._token_costs(rows, False)
        try:
            together = self._token_costs(rows, True)
        except Exception:  # each architecture fails in its own way
            return False
        return all(np.allclose(plain[row], together[row], atol=1e-2) for row in rows)


class _Tree:
    """The tokens that are read: the start, and all of each row but its last."""

    def __init__(self, start: int) -> None:
        self.tokens, self._parents = [start], [0]
        self._children: dict[tuple[int, int], int] = {}
        self.rows: dict[Tokens, list[int]] = {}  # the node that predicts each token

    def add(self, row: Tokens) -> None:
        nodes = self.rows[row] = [0]
        for token in row[:-1]:
            nodes.append(self._children.setdefault((nodes[-1], token), len(self.tokens)))
            if nodes[-1] == len(self.tokens):
                self.tokens.append(token)
                self._parents.append(nodes[-2])

    def ancestors(self) -> NDArray[np.bool_]:
        sees = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self._parents):
            sees[node] |= sees[parent]
        return sees


def _as_prose(words: Sequence[str]) -> tuple[str, list[int]]:
    """Return a sentence as such models have read them, and where each word and then the end begins in it.

    Recognisers often write in one case, which would make each word a string of rare tokens.
    """
    if "".join(words).isupper() or "".join(words).islower():
        words = [word.capitalize() if _PRONOUN.fullmatch(word) else word for word in map(str.lower, words)]
    text, starts = "", []
    for word in words:
        starts.append(len(text))
        text += f" {word}" if text and word else word[:1].upper() + word[1:]
    return text + _END, [*starts, len(text)]
