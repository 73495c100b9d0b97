"""Turns the numbers on a path into what was heard."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from wfst_asr.context.parts import FIRST_SLOT
from wfst_asr.decoder.grouping import sentences_among, with_wildcards_joined
from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.mismatch import Gauge
from wfst_asr.decoder.sentences import Sentences
from wfst_asr.grammar.meaning import Interpreter, Meaning
from wfst_asr.graph.cells import GAP
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.sounds import Spelled
from wfst_asr.graph.topology import Ctc
from wfst_asr.lexicon.words import fold
from wfst_asr.search.path import Records, Span, split_words, units_of
from wfst_asr.search.search import Network
from wfst_asr.symbols import WILDCARD

Names = dict[int, Sequence[str]]  # a request's texts, by role


class Transcriber:
    """All that is worked out once a decoder, to read its paths."""

    def __init__(self, network: Network, frame_shift: float | None) -> None:
        self.network, self.frame_shift = network, frame_shift
        self.graph = graph = network.graph
        self.printed, self._symbols = _Printed(graph.words, graph.outputs), _Printed(graph.words, {})
        self.interpreter = Interpreter.from_arrays(graph.meaning) if graph.grammar else None
        if graph.grammar:
            self.gauge, self.sentences = Gauge(graph, network.options.blank_penalty), Sentences(graph)
        self._has_wildcard = bool(graph.grammar) and WILDCARD in graph.words

    def hear(self, path: Records, names: Names) -> list[Heard]:
        """Return a path's words. In spotting, those outside the phrases that were found have no text."""
        heard = self.entries(path, names)
        if self.graph.spotting:
            return self._spotted(path, heard)
        return with_wildcards_joined(self.sentences, heard) if self._has_wildcard else heard

    def interpret(self, heard: Sequence[Heard]) -> Meaning | None:
        assert self.interpreter
        return self.interpreter.interpret([(item.symbol, item.text) for item in heard])

    def labels_of(self, path: Records, first: int, last: int) -> list[int]:
        """Return the letters or phones among some records, without the pauses."""
        units = [unit for unit, _ in units_of(path, first, last) if not self.graph.topology.is_silence[unit]]
        return [letter for unit in units for letter in self._letters[unit]] if self.graph.is_ctc else units

    def entries(self, path: Records, names: Names) -> list[Heard]:
        """Return a path's words and list entries one by one, before a grammar groups them."""
        graph, heard, spans = self.graph, [], []
        for span in split_words(self.network, path):
            spans.append(span)
            if span.word == GAP:
                continue
            role, index = divmod(span.word, MAX_WORDS)
            if role >= FIRST_SLOT:
                call = graph.calls[role - FIRST_SLOT]
                text = self._in_case(names[role][index]) if call == WILDCARD else names[role][index]
                heard.append(Heard(call, text, spans, slot=None if call == WILDCARD else call[1:]))
            elif role:
                heard.append(Heard(names[role][index], names[role][index], spans))
            elif graph.spelling and index == graph.unknown_word:
                heard.append(self._spelled_out(path, span))
            else:
                heard.append(Heard(self._symbols[index], self.printed[index], spans))
            spans = []
        return heard

    def _spotted(self, path: Records, words: list[Heard]) -> list[Heard]:
        heard = []
        for group, is_filler in sentences_among(self.sentences, words):
            phrase = [] if is_filler else group
            while phrase and not self.interpret(phrase):  # it was given up, perhaps after a shorter one had ended
                phrase = phrase[:-1]
            if phrase and not self.gauge.phrase(path, phrase) <= self.network.options.reject_threshold:
                phrase = []
            heard += [item._replace(phrase=phrase[0].spans[0].first) for item in phrase]
            heard += [Heard(item.symbol, "", item.spans) for item in group[len(phrase) :]]
        return heard

    def _spelled_out(self, path: Records, span: Span) -> Heard:
        graph = self.graph
        assert isinstance(graph.sounds, Spelled)
        if graph.grammar and not self._has_wildcard:  # between spotted phrases
            return Heard(WILDCARD, "", [span])
        text = graph.sounds.tokens.write(self.labels_of(path, span.first, span.last))
        if not graph.grammar and (known := graph.words.find(text)) >= 0:
            return Heard(graph.words[known], self.printed[known], [span])
        return Heard(WILDCARD if graph.grammar else graph.words[span.word], self._in_case(text), [span], unknown=True)

    @cached_property
    def _letters(self) -> list[list[int]]:
        topology = self.graph.topology
        assert isinstance(topology, Ctc)
        letters, offsets = topology.letters.tolist(), topology.letter_offsets.tolist()
        return [[x for x in letters[a:b] if x != topology.separator] for a, b in pairwise(offsets)]

    @cached_property
    def _in_case(self) -> Any:
        """Spelled-out and free words take the case of most of the graph's own, whose names may have capitals."""
        words = self.graph.words
        sample = [word for i in range(min(len(words), 200)) if not (word := words[i]).startswith(("<", "$", "["))]
        if "".join(sample).isupper():
            return str.upper
        return str.lower if 2 * sum(map(str.islower, sample)) > len(sample) else str


class _Printed(dict[int, str]):
    """The graph's words as they are printed, each decoded when it is first met."""

    def __init__(self, words: Any, outputs: dict[str, str]) -> None:
        self._words, self._outputs = words, {fold(word): output for word, output in outputs.items()}

    def __missing__(self, index: int) -> str:
        word = self._words[index]
        self[index] = text = self._outputs.get(fold(word), word) if self._outputs else word
        return text
