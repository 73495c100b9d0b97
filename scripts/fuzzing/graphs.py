"""The graph file, damaged as it stands, and with its checksum made right again so that the search gets to see it."""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from unittest import mock

import xxhash
from search_support import Voice, ngram

from fuzzing.damage import spoil_array, spoil_bytes, spoil_value
from fuzzing.runner import Misread, Target
from wfst_asr import Decoder, Graph, add_words
from wfst_asr.graph import file


def targets(folder: Path) -> Iterator[Target]:
    grammar = folder / "calls.txt"
    grammar.write_text("call $contact [today]\nplay (the cat|london){what}\nsat $*\n")
    for kind in ("characters", "pieces", "triphones"):
        voice = Voice(kind)
        graphs = {
            "ngram": add_words(voice.compile(lm=ngram()), {"jazz": {"sounds": "cat", "like": "cat"}}),
            "grammar": voice.compile(grammar=grammar, spot=kind == "pieces"),
        }
        for name, graph in graphs.items():
            graph.save(path := folder / f"{kind}-{name}")
            yield from _Sample(path, voice).targets()


class _Sample:
    def __init__(self, path: Path, voice: Voice) -> None:
        self.name, self.path, self.content = path.name, path.with_suffix(".bad"), path.read_bytes()
        _, self.settings, self.groups = file.read(path)
        self.speech = [voice(text) for text in ("call al today", "play the cat", "sat quiz")]

    def targets(self) -> Iterator[Target]:
        for way in (self.changed, self.header, self.setting, self.array):
            yield Target(f"graph/{self.name}/{way.__name__}", lambda: self._use(self.settings, self.groups), way)

    def changed(self, rng: Random) -> None:
        self.path.write_bytes(bad := spoil_bytes(self.content, rng))
        Graph.load(self.path)
        if bad != self.content:
            raise Misread("a changed graph was loaded")

    def header(self, rng: Random) -> None:
        magic, version, size, _ = file._PREAMBLE.unpack_from(self.content)
        header, data = self.content[file._PREAMBLE.size :][:size], self.content[file._PREAMBLE.size + size :]
        if rng.random() < 0.3:
            header = spoil_bytes(header, rng)
        else:
            parts = json.loads(header)
            header = json.dumps(parts | {"arrays": spoil_value(parts["arrays"], rng)}).encode()
        header += b" " * ((size - len(header)) % 64 if rng.random() < 0.9 else 0)
        checksum = xxhash.xxh3_64_intdigest(header + data)
        self.path.write_bytes(file._PREAMBLE.pack(magic, version, len(header), checksum) + header + data)
        self._search(Graph.load(self.path), rng)

    def setting(self, rng: Random) -> None:
        self._use(spoil_value(self.settings, rng), self.groups, rng)

    def array(self, rng: Random) -> None:
        names = [(group, name) for group, arrays in self.groups.items() for name in arrays]
        group, name = ("graph", "cells") if rng.random() < 0.3 else rng.choice(names)
        spoiled = {**self.groups[group], name: spoil_array(self.groups[group][name], rng)}
        self._use(self.settings, {**self.groups, group: spoiled}, rng)

    def _use(self, settings: object, groups: file.Groups, rng: Random | None = None) -> None:
        """Give each array its own allocation: AddressSanitizer cannot see a read past one in a mapped file."""
        copies = {group: {name: array.copy() for name, array in arrays.items()} for group, arrays in groups.items()}
        with mock.patch.object(file, "read", return_value=(file.VERSION, settings, copies)):
            self._search(Graph.load(self.path), rng or Random(0))

    def _search(self, graph: Graph, rng: Random) -> None:
        lists = {
            "bias": ["the cat", "quiz"],
            "words": {"cat": "kat"} if graph.language.name.startswith("grammar") else ["quiz"],
        }
        if graph.language.name.startswith("grammar"):
            lists["slots"] = {"contact": ["al", "jumbo fox"]}
        chosen = {name: value for name, value in lists.items() if rng.random() < 0.6}
        Decoder(graph).decode(rng.choice(self.speech), **chosen).to_dict(phones=not graph.topology.is_peaky, nbest=2)
