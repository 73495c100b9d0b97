import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from wfst_asr import compile_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*have no pronunciation")

TIMED = ("--frame-shift", 0.02)


@pytest.fixture
def decode(cli, graph, archive):
    return lambda contents, *options: cli("decode", graph, archive(contents), *options)


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_text_is_kaldis_and_nothing_else_is_printed(decode):
    result = decode({"b": "call bob", "a": "stop", "silence": "."})
    assert (result.exit_code, result.stdout, result.stderr) == (0, "b call bob\na stop\nsilence\n", "")


def test_a_bad_utterance_gets_one_line_and_loses_no_other(decode, tmp_path):
    bad = {"nan": np.full((3, 32), np.nan), "narrow": np.zeros((3, 5))}
    result = decode({"a": "stop", **bad, "z": "call bob"}, "-o", tmp_path / "out")
    assert result.exit_code == 1 and (tmp_path / "out").read_text() == "a stop\nz call bob\n"
    nan, narrow, summary = result.stderr.splitlines()
    assert "in.ark:nan: frame 0" in nan and "in.ark:narrow: the scores have 5 columns" in narrow
    assert summary == "2 of 4 utterances failed"


def test_a_run_with_no_good_utterance_keeps_the_old_output(cli, graph, tmp_path):
    (out := tmp_path / "out").write_text("old")
    assert cli("decode", graph, tmp_path / "missing.ark", "-o", out).exit_code == 1
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]


def test_an_input_is_never_overwritten(decode, tmp_path):
    result = decode({"a": "stop"}, "-o", tmp_path / "in.ark")
    assert result.exit_code == 1 and "this is an input" in result.stderr


@pytest.mark.parametrize("format", ["ctm", "srt", "vtt"])
def test_a_timed_format_with_no_frame_shift_is_refused_before_any_work(cli, graph, format):
    result = cli("decode", graph, "missing.ark", "--format", format)
    assert result.exit_code == 1 and "--frame-shift" in result.stderr and "missing" not in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        "--shard 0/2",
        "--shard 3/2",
        "--jobs 0",
        "--nbest 2 --format ctm",
        "--phones",
        "--endpoint 1",
        "--slot names.txt",
        "--stream --shard 1/2",
        "--rescore-weight 1",
        "--nbest 2 --lattice-beam 0",
        "--format jsonl -o .",
    ],
)
def test_options_that_make_no_sense_are_refused(decode, options):
    result = decode({"a": "stop"}, *options.split())
    assert result.exit_code and not result.stdout and result.stderr.splitlines()[-1].startswith("Error: ")


def test_the_suffix_chooses_the_format(decode, tmp_path):
    decode({"a": "call bob"}, "-o", tmp_path / "out.jsonl.gz", *TIMED)
    record = json.loads(gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()))
    assert (record["id"], record["text"]) == ("a", "call bob")
    assert [(word["text"], word["start"]) for word in record["words"]] == [("call", 0), ("bob", 0.3)]


def test_ctm_has_words_or_phones(decode):
    def rows(*options):
        return [line.split() for line in decode({"a": ".bob"}, "--format", "ctm", *TIMED, *options).stdout.splitlines()]

    [word] = rows()
    assert word[:3] + word[4:5] == ["a", "1", "1.000", "bob"] and 0.5 < float(word[5]) <= 1
    assert [(row[2], row[4]) for row in rows("--phones")] == [("1.000", "B"), ("1.060", "O"), ("1.120", "B")]


@pytest.fixture
def unclear(speak):
    """Between "call" and "play", but nearer the first."""
    return np.maximum(speak("call"), speak("play") - 0.3)


def test_nbest_numbers_its_lines_or_nests_its_records(decode, unclear):
    assert decode({"a": unclear}, "--nbest", 2).stdout == "a-1 call\na-2 play\n"
    [record] = records(decode({"a": unclear}, "--nbest", 2, "--format", "jsonl"))
    assert [each["text"] for each in record["nbest"]] == ["call", "play"]


def test_lattices_come_with_their_word_table(decode, unclear, tmp_path):
    assert decode({"a": unclear, "b": "zebra"}, "--lattices", tmp_path / "lat").stdout == "a call\nb zebra\n"
    table = dict(line.split()[::-1] for line in (tmp_path / "lat.words.txt").read_text().splitlines())
    lattices = [block.strip().splitlines() for block in (tmp_path / "lat").read_text().strip().split("\n\n")]
    words = {key.strip(): {table[arc.split()[2]] for arc in arcs if len(arc.split()) > 2} for key, *arcs in lattices}
    assert words["a"] >= {"call", "play"} and "zebra" in words["b"]


def test_rescoring_changes_the_best_sentence(decode, unclear, graph, tmp_path):
    (tmp_path / "lm.arpa").write_text(graph.with_name("lm.arpa").read_text().replace("-1 call", "-9 call"))
    assert decode({"a": unclear}, "--rescore", tmp_path / "lm.arpa").stdout == "a play\n"


def test_bias_is_one_list_or_one_for_each_utterance(decode, unclear, tmp_path):
    (tmp_path / "all").write_text("play\n")
    assert decode({"a": unclear, "b": unclear}, "--bias", tmp_path / "all").stdout == "a play\nb play\n"
    (tmp_path / "each").write_text('{"id": "a", "bias": ["play"]}\n{"id": "b", "bias": []}\n')
    result = decode(dict.fromkeys("abc", unclear), "--bias", tmp_path / "each")
    assert result.stdout == "a play\nb call\nc call\n"
    assert result.stderr.count("\n") == 1 and "no list" in result.stderr


def test_new_words_are_read_in_the_given_encoding(decode, tmp_path):
    (tmp_path / "words").write_text("Zoë\tzoey\n", "latin-1")
    assert decode({"a": "call zoey"}, "--words", tmp_path / "words", "--encoding", "latin-1").stdout == "a call Zoë\n"


def test_slots_are_filled_and_an_unfinished_sentence_is_flagged(cli, root, archive, tmp_path):
    (tmp_path / "g.grm").write_text('export CALL = "call $contact at the office";')
    (tmp_path / "names").write_text("Anna Lee\nBob\n")
    compile_graph(tokens=root / "examples/tokens.txt", grammar=tmp_path / "g.grm").save(tmp_path / "g")
    scores = archive({"whole": "call anna lee at the office", "cut": "cal"})
    result = cli("decode", tmp_path / "g", scores, "--slot", f"contact={tmp_path}/names", "--format", "jsonl")
    whole, cut = records(result)
    assert whole["slots"] == {"contact": "Anna Lee"} and not cut["complete"]
    assert (result.exit_code, cut["matched"]) == (0, False)

    (tmp_path / "text").write_text("call anna\n")
    compile_graph(tokens=root / "examples/tokens.txt", lm=tmp_path / "text").save(tmp_path / "g")
    result = cli("decode", tmp_path / "g", archive({"cut": "call an"}), "--closed-vocabulary", "--beam", 1)
    assert result.exit_code == 0 and result.stderr.count("\n") == 1 and "in.ark:cut: no path" in result.stderr


def test_subtitles_of_several_recordings_need_a_folder(decode, tmp_path):
    two = {"a": "call bob ..stop", "b": "."}
    for output in ("-", tmp_path / "one.srt"):
        result = decode(two, "--format", "srt", *TIMED, "-o", output)
        assert result.exit_code == 1 and not result.stdout and "-o FOLDER" in result.stderr
    decode(two, "--format", "vtt", *TIMED, "-o", tmp_path / "subs")
    assert (tmp_path / "subs/b.vtt").read_text() == "WEBVTT\n\n"
    assert (tmp_path / "subs/a.vtt").read_text() == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\ncall bob\n\n00:00:02.540 --> 00:00:03.540\nstop\n\n"
    )


def test_a_stream_is_cut_at_pauses_with_times_from_its_start(decode):
    speech = {"a": "call bob ..play some music"}
    assert decode(speech, "--stream", *TIMED).stdout == "a-00001 call bob\na-00002 play some music\n"
    for format in ("ctm", "srt"):
        live, whole = (
            decode(speech, "--format", format, *TIMED, *how).stdout.split("\n") for how in (["--stream"], [])
        )
        assert [line[:15] for line in live] == [line[:15] for line in whole]
    lines = records(decode(speech, "--stream", "--format", "jsonl", *TIMED))
    assert [line["text"] for line in lines if not line["partial"]] == ["call bob", "play some music"]
    assert any(line["partial"] and line["text"].startswith("play") for line in lines)


@pytest.fixture(scope="module")
def an4(data, tmp_path_factory):
    folder, path = data / "an4", tmp_path_factory.mktemp("an4") / "g"
    compile_graph(model=folder / "kaldi-tri1", lexicon=folder / "an4.dic", lm=folder / "an4.lm").save(path)
    return path, "--model", folder / "kaldi-tri1"


def script(root, name, *args):
    return subprocess.check_output([sys.executable, root / "scripts" / name, *args], text=True)


def test_features_by_speaker_give_the_words_of_the_example_script(cli, an4, data, root):
    args = [an4[0], data / "an4/test/feats.ark", *an4[1:], "--utt2spk", data / "an4/test/utt2spk"]
    text = cli("decode", *args, "--jobs", 2).stdout
    assert text.count("\n") == 130 and text == script(root, "decode_features.py", *args)


def test_the_example_scripts_compile_and_decode(root, tmp_path):
    script(root, "compile_grammar.py", root / "grammars/home.grm", root / "examples/tokens.txt", tmp_path / "g")
    assert "lock lock the garage door\n" in script(
        root, "decode_features.py", tmp_path / "g", root / "examples/commands.npz"
    )


def test_segments_are_timed_in_their_recording_and_sorted_in_subtitles(cli, an4, data, tmp_path):
    import soundfile

    speech, rate = soundfile.read(min(path for path in (data / "an4/test").rglob("*") if path.suffix == ".flac"))
    soundfile.write(tmp_path / "talk.wav", np.r_[speech, np.zeros(60 * rate - len(speech)), speech], rate)
    (tmp_path / "wav.scp").write_text("talk talk.wav\n")
    (tmp_path / "segments").write_text(f"late talk 60 -1\nearly talk 0 {len(speech) / rate}\n")

    def decode(format):
        return cli("decode", an4[0], tmp_path / "wav.scp", *an4[1:], "--format", format)

    late, early = records(decode("jsonl"))
    starts = [word["start"] for word in early["words"]]
    assert late["recording"] == "talk" and [word["start"] - 60 for word in late["words"]] == pytest.approx(starts)
    assert decode("ctm").stdout.startswith(f"talk 1 {60 + starts[0]:.3f} ")
    times = [line for line in decode("srt").stdout.splitlines() if "-->" in line]
    assert times == sorted(times) and times[0].startswith("00:00:") and times[-1].startswith("00:01:")


def test_decoding_imports_no_heavy_library(graph, archive):
    command = [sys.executable, "-X", "importtime", "-m", "wfst_asr", "decode", graph, archive({"a": "stop"})]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split()[-1] for line in lines}
    heavy = {"pynini", "scipy", "torch", "lark", "rich", "distributed", "multiprocessing", "sqlite3"}
    assert "numpy" in imported and not imported & heavy
