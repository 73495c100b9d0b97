import contextlib

import numpy as np
import pytest
import xxhash
from search_support import ngram

from wfst_asr import Decoder, FormatError, Graph, WfstAsrError
from wfst_asr.graph import file


@pytest.fixture
def saved(books, tmp_path):
    books.save(tmp_path / "good.wfst")
    return tmp_path / "good.wfst"


def test_a_graph_comes_back_whole(voice, books, saved, tmp_path):
    loaded, scores = Graph.load(saved), voice("we sat in new york")
    assert Decoder(loaded).decode(scores).to_dict() == Decoder(books).decode(scores).to_dict()
    loaded.save(tmp_path / "again.wfst")
    assert (tmp_path / "again.wfst").read_bytes() == saved.read_bytes()


def test_a_loaded_graph_outlives_its_files_replacement(voice, saved):
    decoder = Decoder(saved)
    voice.compile(lm=ngram(["a b c"])).with_defaults(beam=77).save(saved)
    assert decoder.decode(voice("the cat")).text == "the cat"
    assert Decoder(saved).options.beam == 77


@pytest.mark.parametrize("content", [b"", b"\xff" * 1_000_000], ids=["emptied", "overwritten"])
def test_a_loaded_graph_outlives_a_write_into_its_file(voice, saved, content):
    decoder = Decoder(saved)
    saved.write_bytes(content)
    assert decoder.decode(voice("the cat")).text == "the cat"


def test_a_snapshot_gives_workers_the_graph_as_it_was_loaded(voice, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "_snapshots", {})
    loaded = Graph.load(saved)
    saved.write_bytes(b"")
    file.use_snapshot(file.snapshot(tmp_path))
    assert np.array_equal(Graph.load(saved).packed.cells, loaded.packed.cells)


def test_any_cut_or_changed_byte_is_refused(saved, tmp_path):
    rng, good, bad = np.random.default_rng(0), saved.read_bytes(), tmp_path / "bad.wfst"
    for place in (*range(0, 40, 3), *rng.integers(len(good), size=20)):
        for content in (good[:place], good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :]):
            bad.write_bytes(content)
            with pytest.raises(FormatError, match=r"bad\.wfst: .*; "):
                Graph.load(bad)


def test_arrays_that_do_not_start_on_a_cache_line_are_refused(saved, tmp_path):
    magic, version, size, _ = file._PREAMBLE.unpack_from(good := saved.read_bytes())
    content = b" " + good[file._PREAMBLE.size :]
    preamble = file._PREAMBLE.pack(magic, version, size + 1, xxhash.xxh3_64_intdigest(content))
    (tmp_path / "bad").write_bytes(preamble + content)
    with pytest.raises(FormatError, match="out of place"):
        Graph.load(tmp_path / "bad")


def test_a_later_format_asks_for_an_upgrade(books, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file, "VERSION", file.VERSION + 1)
        books.save(tmp_path / "g")
    with pytest.raises(FormatError, match="upgrade wfst-asr"):
        Graph.load(tmp_path / "g")


@pytest.mark.filterwarnings("ignore")
def test_wrong_arrays_under_a_right_checksum_are_refused_or_safe(voice, saved, tmp_path):
    rng, (_, settings, groups), scores, refused = np.random.default_rng(1), file.read(saved), voice("the cat"), 0
    names = [(group, name) for group in groups for name, array in groups[group].items() if array.nbytes >= 4]
    for group, name in [*names, *[("graph", "cells")] * 40]:
        array = groups[group][name].copy()
        numbers = array.reshape(-1).view(np.uint8)[: array.nbytes // 4 * 4].view(np.int32)
        numbers[rng.integers(len(numbers), size=3)] = rng.choice([-(2**31), -9, -2, -1, 0, 1, 70_000, 2**31 - 1], 3)
        file.write(tmp_path / "bad", settings, {**groups, group: {**groups[group], name: array}})
        try:
            graph = Graph.load(tmp_path / "bad")
        except FormatError:
            refused += 1
            continue
        with contextlib.suppress(WfstAsrError):
            Decoder(graph).decode(scores, bias=["quizfox"]).to_dict()
    assert refused > len(names) / 2
