"""What every command promises of its outputs: no input is lost, no name misleads, and no text breaks the format."""

import errno
import gzip
import json
import lzma
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from kaldi_support import load_all, small_model

from wfst_asr.io.archives import writing_archive
from wfst_asr.io.results import ctm_lines, json_line, text_line
from wfst_asr.io.subtitles import Cue, format_cue, make_cues
from wfst_asr.io.textgrid import textgrid
from wfst_asr.io.utterance import Utterance

pytestmark = pytest.mark.filterwarnings("ignore:.*have no pronunciation")

TIMED = ("--frame-shift", 0.02)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


@pytest.fixture
def folder(tmp_path, monkeypatch, graph, root, speak):
    """The working folder, with an input of each kind. Most have no suffix, which would be refused by itself."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(graph, "g")
    shutil.copy(graph, "x.words.txt")
    shutil.copy(root / "examples/tokens.txt", "tokens")
    with writing_archive("ark,scp:in,in.scp") as write:
        write("a", speak("call bob"))
        write("b", speak("stop"))
    small_model().save("m")
    soundfile.write("a.wav", np.random.default_rng(0).normal(size=4000) / 10, 16000)
    with writing_archive("ark,scp:feats.ark,feats.scp") as write:
        write("a", np.ones((9, 13)))
    texts = {"text": "a call bob\nb stop\n", "names": "bob\n", "lex": "bob B AA B\n"}
    for name, text in (texts | {"g.grm": "export A = StringFile['names'];"}).items():
        Path(name).write_text(text)
    os.symlink("in", "symbolic")
    os.link("in", "hard")
    Path("subs").mkdir()
    Path("subs/a.srt").write_text("bob\n")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@posix
@pytest.mark.parametrize(
    "command",
    [
        "decode g in.scp -o in",
        "decode g in.scp -o in --jobs 2 --shard 2/2",
        "decode g in.scp -o symbolic",
        "decode g in.scp -o hard",
        "decode g ark:symbolic -o in",
        "decode g in.scp --lattices in",
        "decode g in -o g",
        "decode g in --bias names -o names",
        "decode g in --slot a=names -o names",
        "decode g in --rescore text -o text",
        "decode x.words.txt in --lattices x.gz",
        "decode g in --lattices x -o x.words.txt",
        "decode g in --lattices new -o ./new",
        "decode g in --frame-shift 0.02 --bias subs/a.srt --format srt -o subs",
        "decode g in --frame-shift 0.02 --stream -o hard",
        "align g text in.scp --frame-shift 0.02 -o in",
        "align g text in --frame-shift 0.02 -o text",
        "scores --model m feats.scp -o feats.ark",
        "scores --model m feats.ark -o ark,scp:feats.ark,x.scp",
        "scores --model m feats.scp -o ark,scp:x.ark,feats.scp",
        "scores --model m feats.scp -o ark,scp:x,x",
        "scores --model m feats.scp -o m/tree",
        "features --model m a.wav -o m/cmvn_opts",
        "export g --words g -o g.fst",
        "export g --words names -o g.fst",
        "export g --words m/phones.txt -o g.fst",
        "export g --words same -o same",
        "export x.words.txt -o x.fst",
        "compile --tokens tokens --grammar g.grm -o names",
        "compile --tokens tokens --lm text -o tokens",
        "grammar sample g.grm -o names",
        "add-words g names -o names",
        "tune g text in.scp -o in",
        "lm train text --class a=names -o names",
        "lexicon merge lex -o lex",
        "lexicon add lex --words names -o names",
    ],
)
def test_an_output_is_never_a_file_that_the_run_reads_or_writes_already(cli, folder, command):
    before = contents(folder)
    result = cli(*command.split())
    assert result.exit_code == 1 and "a path of its own" in result.stderr.splitlines()[-1]
    assert contents(folder) == before


@posix
@pytest.mark.parametrize("name", ["-", "ark:cat in |"])
def test_what_a_pipe_reads_is_an_input(launch, folder, name):
    before = contents(folder)
    with open("in") as source:
        errors = launch("decode", "g", name, "--allow-commands", "-o", "in", stdin=source).communicate()[1]
    assert b"this is an input" in errors and contents(folder) == before


@posix
@pytest.mark.parametrize(
    "command",
    [
        "scores --model m feats.scp -o m/scores.ark",
        "decode g in -o hyp.1",
        "decode g in --format jsonl -o out.json",
        "decode g in --frame-shift 0.02 --format srt -o subs",
        "export g --words table -o g.fst",
        "decode g in --lattices lat.gz",
        "add-words g names -o g",
        "tune g text in -o g",
        "lexicon add lex bob -o lex",
    ],
)
def test_an_earlier_output_or_what_a_command_edits_is_replaced(cli, folder, command):
    assert [cli(*command.split()).exit_code for _ in range(2)] == [0, 0]


@posix
@pytest.mark.parametrize(
    "command",
    [
        "align g text in -o x.ass",
        "align g text in --format textgrid -o x.ctm",
        "decode g in -o x.TextGrid",
        "decode g in -o x.csv.xz",
        "decode g in --format jsonl -o x.srt",
        "decode g in -o x.txt.zst",
        "decode g in --lattices x.slf",
        "scores --model m feats.ark -o x.json",
        "features a.wav -o x.npz.gz",
        "features a.wav -o ark:x.npz",
        "compile --tokens tokens --lm text -o x.fst",
        "compile --tokens tokens --lm text -o x.wfst.gz",
        "export g -o x.wfst",
        "lm train text -o x.fst",
        "lm sample text -o x.jsonl",
        "lexicon merge lex -o x.xml",
        "grammar sample g.grm -o x.svg",
        "isolated train a.wav -o x.onnx",
    ],
)
def test_a_suffix_that_promises_another_format_is_refused(cli, folder, command):
    result = cli(*command.split())
    assert result.exit_code and re.search("no .* format|cannot", result.stderr.splitlines()[-1])
    assert [path.name for path in folder.glob("x.*")] == ["x.words.txt"]


def test_the_suffix_before_any_compression_chooses_the_format(cli, graph, archive, tmp_path):
    cli("decode", graph, archive({"a": "stop"}), "-o", tmp_path / "x.JSONL.XZ")
    assert json.loads(lzma.decompress((tmp_path / "x.JSONL.XZ").read_bytes()))["text"] == "stop"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("command", ["decode g in -o out", "lm train text -o out", "features a.wav -o out"])
def test_a_write_error_names_the_file(launch, folder, command):
    import resource

    process = launch(*command.split(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    errors = process.communicate()[1].decode()
    assert errors.splitlines()[-1] == f"Error: out: {os.strerror(errno.EFBIG)}; make room, or write elsewhere"
    assert not list(folder.glob("*out*"))


@pytest.mark.parametrize("format", ["text", "jsonl", "ctm", "srt"])
def test_an_id_that_comes_again_is_reported_and_left_out(cli, graph, archive, format):
    first, second = archive({"a": "stop"}, "1.ark"), archive({"a": "bob"}, "2.npz")
    result = cli("decode", graph, first, second, "--format", format, *TIMED)
    assert result.exit_code == 1 and "2.npz:a: the id 'a' came before" in result.stderr
    assert "stop" in result.stdout and "bob" not in result.stdout


@pytest.mark.parametrize("mark", ["\n", "\r", "\n\n", "\t", "\x0b", "\x1e", "\x85", "\u2028", "\xa0", "\u3000", "\0"])
def test_no_text_breaks_a_line_or_a_field(mark):
    utterance, word = Utterance(f"u{mark}v", "", list, segment=(f";;r{mark}s", 0)), Cue(0, 1, f"a{mark}b")
    [line] = text_line(utterance.id, word.text).splitlines()
    assert line.split()[1:] == ["a", "b"]
    [line] = ctm_lines(utterance, [word]).splitlines()
    assert len(line.split()) == 5 and line.isprintable() and not line.startswith(";;")
    [line] = json_line(utterance, {"text": word.text}).splitlines()
    assert json.loads(line)["text"] == word.text
    assert format_cue("srt", 1, *make_cues([word])).splitlines()[2:] == ["a b", ""]
    assert textgrid({"words": [word[:3]]}, 1).splitlines()[-1].split() == ["text", "=", '"a', 'b"']


@pytest.mark.parametrize("name", ["out.txt", "out.txt.gz"])
def test_a_stream_that_fails_keeps_what_it_had_finished(cli, graph, archive, speak, tmp_path, name):
    (scores := speak("call bob ..stop ..play"))[-3] = np.nan
    options = "--stream", *TIMED, "-o", tmp_path / name, "--lattices", tmp_path / "lat"
    assert cli("decode", graph, archive({"a": scores}), *options).exit_code == 1
    written = (tmp_path / name).read_bytes()
    assert (gzip.decompress(written) if name.endswith("gz") else written) == b"a-00001 call bob\na-00002 stop\n"
    assert "a-00002\n" in (tmp_path / "lat").read_text()


def test_a_stream_that_cannot_start_keeps_the_old_output(cli, graph, archive, tmp_path):
    (out := tmp_path / "out.vtt").write_text("old")
    assert cli("decode", graph, archive({"a": np.zeros((9, 3))}), "--stream", *TIMED, "-o", out).exit_code == 1
    assert out.read_text() == "old"


@posix
def test_a_live_transcript_grows_as_utterances_end_and_outlives_a_kill(cli, launch, data, until, tmp_path):
    an4, out = data / "an4", tmp_path / "out.txt"
    model = "--model", an4 / "kaldi-tri1"
    cli("compile", *model, "--lexicon", an4 / "an4.dic", "--lm", an4 / "an4.lm", "-o", tmp_path / "g")
    process = launch(
        "decode", tmp_path / "g", "-", "--stream", *model, "--endpoint", 0.2, "-o", out, stdin=subprocess.PIPE
    )
    process.stdin.write(soundfile.read(an4 / "test/fcaw-an406-fcaw-b.flac", dtype="int16")[0].tobytes() * 2)
    process.stdin.flush()
    until(lambda: out.exists() and out.read_text())
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert out.read_text().startswith("stdin-00001 ")


@posix
def test_scores_do_not_depend_on_the_jobs_and_a_bad_utterance_loses_no_other(cli, folder):
    with writing_archive("many.ark") as write:
        for number in range(9):
            write(f"u{number}", np.random.default_rng(number).normal(size=(20, 13 if number != 4 else 2)))
    for jobs in (1, 2):
        result = cli("scores", "--model", "m", "many.ark", "--jobs", jobs, "-o", f"{jobs}.ark")
        assert result.exit_code == 1 and "many.ark:u4" in result.stderr
    assert len(load_all("1.ark")) == 8 and Path("1.ark").read_bytes() == Path("2.ark").read_bytes()


def test_a_class_is_read_as_a_slot_is(cli, write):
    names = write("names", "# my contacts\nann lee\t2\n")
    arpa = cli(
        "lm", "train", "-", "--class", f"who={names}", "-o", "-", stdin="show # my contacts\ncall ann lee\n"
    ).stdout
    assert "call $who" in arpa and "show $who" not in arpa
