"""Turns the numbers on a path into what was heard."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from wfst_asr.custom.parts import FIRST_SLOT
from wfst_asr.grammar.meaning import Interpreter
from wfst_asr.graph.cells import GAP
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.sounds import Spelled
from wfst_asr.graph.topology import Ctc
from wfst_asr.lexicon.words import fold
from wfst_asr.search.path import Records, Span, split_words, units_of
from wfst_asr.search.search import Network

Names = dict[int, Sequence[str]]  # a request's texts, by role


class Heard(NamedTuple):
    """A word of the graph, or one entry of a list."""

    symbol: str  # as the grammar or the n-gram has it: a slot's name, say
    text: str
    spans: list[Span]  # one for each of its spoken parts
    unknown: bool = False
    slot: str | None = None


class Transcriber:
    """All that is worked out once a decoder, to read its paths."""

    def __init__(self, network: Network, frame_shift: float | None) -> None:
        self.network, self.frame_shift = network, frame_shift
        self.graph = graph = network.graph
        self.interpreter = Interpreter.from_arrays(graph.meaning) if graph.grammar else None
        self.printed = _Printed(graph.words, graph.outputs)

    def hear(self, path: Records, names: Names) -> list[Heard]:
        graph, heard, spans = self.graph, [], []
        for span in split_words(self.network, path):
            spans.append(span)
            if span.word == GAP:
                continue
            role, index = divmod(span.word, MAX_WORDS)
            if role >= FIRST_SLOT:
                slot = graph.calls[role - FIRST_SLOT]
                heard.append(Heard(slot, names[role][index], spans, slot=slot[1:]))
            elif role:
                heard.append(Heard(names[role][index], names[role][index], spans))
            elif graph.spelling and index == graph.unknown_word:
                heard.append(self._spelled_out(path, span))
            else:
                heard.append(Heard(graph.words[index], self.printed[index], spans))
            spans = []
        return heard

    def _spelled_out(self, path: Records, span: Span) -> Heard:
        sounds, letters = self.graph.sounds, self._letters
        assert isinstance(sounds, Spelled)
        text = sounds.tokens.write([x for column, _ in units_of(path, span.first, span.last) for x in letters[column]])
        if (known := self.graph.words.find(text)) >= 0 and not self.graph.grammar:
            return Heard(self.graph.words[known], self.printed[known], [span])
        return Heard(self.graph.words[span.word], self._in_case(text), [span], unknown=True)

    @cached_property
    def _letters(self) -> list[list[int]]:
        topology = self.graph.topology
        assert isinstance(topology, Ctc)
        letters, offsets = topology.letters.tolist(), topology.letter_offsets.tolist()
        return [[x for x in letters[a:b] if x != topology.separator] for a, b in pairwise(offsets)]

    @cached_property
    def _in_case(self) -> Any:
        """Spelled-out words take the case of the graph's own, if they have one."""
        words = self.graph.words
        sample = "".join(
            word for i in range(min(len(words), 200)) if not (word := words[i]).startswith(("<", "$", "["))
        )
        return str.upper if sample.isupper() else str.lower if sample.islower() else str


class _Printed(dict[int, str]):
    """The graph's words as they are printed, each decoded when it is first met."""

    def __init__(self, words: Any, outputs: dict[str, str]) -> None:
        self._words, self._outputs = words, {fold(word): output for word, output in outputs.items()}

    def __missing__(self, index: int) -> str:
        word = self._words[index]
        self[index] = text = self._outputs.get(fold(word), word) if self._outputs else word
        return text
