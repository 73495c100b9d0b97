"""`wfst-asr train`, as a user meets it."""

import logging
import re
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.model import load_model
from wfst_asr.errors import FormatError, InputWarning
from wfst_asr.hmm.network import EmissionScores, Spans, bounds
from wfst_asr.io.audio import Audio
from wfst_asr.lexicon import PhoneSet, read_lexicon
from wfst_asr.train import data_folder
from wfst_asr.train.graphs import expanded, triphones
from wfst_asr.train.recipe import STAGES, train
from wfst_asr.train.stages import Trainer


def aligned_phones(model, lexicon, text, scores):
    phones = PhoneSet(model.phones)
    graph = triphones([data_folder.LexiconLookup(lexicon, phones).transcript(text.split())], phones.silence)
    network, _, node, _ = expanded(graph, model.tree, model.transitions)
    path = np.empty(len(scores), np.int32)
    network.viterbi(EmissionScores.table(scores), Spans(bounds([len(scores)])), path)
    return graph.contexts[node[path], 1]


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_finds_the_true_phones_of_new_speakers(trained, corpus, speech, stage):
    folder, new = trained / "stages" / stage, speech(1, 10, seed=5)
    model, lexicon = GmmModel.load(folder), read_lexicon(corpus / "lexicon.txt")
    speaker, names = model.speaker(new.features.values()), np.array([name.split("_")[0] for name in model.phones])
    right = [
        names[aligned_phones(model, lexicon, new.texts[id], model.scores(matrix, speaker))] == new.phones[id]
        for id, matrix in new.features.items()
    ]
    assert np.concatenate(right).mean() > 0.85


def test_unusable_utterances_are_listed_and_the_rest_trains(speech, cli, tmp_path):
    said = speech()
    said.features["s0-0"] = np.zeros((0, 0), np.float32)
    said.features["s0-1"][3, 2] = np.nan
    said.features["s0-2"] = said.features["s0-2"][:5]
    said.features["s0-3"] = said.features["s0-3"][:, :4]
    said.texts["s0-4"] = "bad zebra"
    said.texts["s0-5"] = " ".join(["a"] if "a" not in said.texts["s0-5"] else ["id"])
    del said.texts["s0-6"], said.features["s0-7"]
    said.features["s0-8"][0, 0] = 1e30
    folder = said.write(tmp_path / "data")
    result = cli("train", folder, "--lexicon", folder / "lexicon.txt", "-o", tmp_path / "model", "--stages", "mono,tri")
    assert result.exit_code == 0
    assert "skipped 9 utterances" in result.stderr
    assert "tri 16/16" in result.stderr
    causes = ["empty", "NaN", "needs", "not 5", "'zebra'", "check the transcript", "lacks it", "no audio", "beyond"]
    lines = (tmp_path / "model" / "skipped.txt").read_text("utf-8").splitlines()
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True)):
        assert line.startswith(f"s0-{number} ")
        assert cause in line
    assert np.isfinite(GmmModel.load(tmp_path / "model").scores(said.features["s1-0"])).all()


def test_a_shard_with_nothing_aligned_does_no_harm(speech, tmp_path, monkeypatch):
    monkeypatch.setattr(data_folder, "SHARD_FRAMES", 1)
    said = speech(2, 6)
    said.features["s0-0"] = said.features["s0-0"][::-1] * 2
    folder = said.write(tmp_path / "data")
    with pytest.warns(InputWarning, match="skipped s0-0"):
        assert list(train(folder, folder / "lexicon.txt", tmp_path / "model", gaussians=20, jobs=1)) == ["s0-0"]


def test_an_unknown_word_is_trained_as_unk_if_the_lexicon_has_it(speech, tmp_path):
    said = speech()
    said.texts["s0-0"] = "zebra " + said.texts["s0-0"].split(" ", 1)[1]
    folder = said.write(tmp_path / "data")
    with open(folder / "lexicon.txt", "a") as lexicon:
        lexicon.write("<UNK> SPN\nzoo Z\n")
    with pytest.warns(InputWarning) as warnings:
        assert train(folder, folder / "lexicon.txt", tmp_path / "model", stages=["mono"]) == {}
    assert [bool(re.search("lacks zebra|phones Z,", str(each.message))) for each in warnings] == [True, True]


def test_a_run_that_was_interrupted_ends_as_one_that_was_not(trained, corpus, tmp_path, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "sat", interrupt)
        train(corpus, corpus / "lexicon.txt", tmp_path, pdfs=20)
    caplog.clear()
    with caplog.at_level(logging.INFO, "wfst_asr"):
        train(corpus, corpus / "lexicon.txt", tmp_path, pdfs=20)
    assert "Resuming after the stage lda" in caplog.text
    assert "tri 1/" not in caplog.text
    assert sorted(each.name for each in tmp_path.iterdir()) == sorted(each.name for each in trained.iterdir())
    assert (tmp_path / "final.mdl").read_bytes() == (trained / "final.mdl").read_bytes()


def test_other_data_is_trained_afresh_and_leaves_nothing_of_the_old_model(trained, speech, tmp_path):
    folder = speech(seed=3).write(tmp_path / "data")
    model = shutil.copytree(trained, tmp_path / "model")
    train(folder, folder / "lexicon.txt", model, pdfs=20, stages=["mono"])
    assert (model / "final.mdl").read_bytes() != (trained / "stages" / "mono" / "final.mdl").read_bytes()
    assert not [name for name in ("final.mat", "final.alimdl", "adaptation.safetensors") if (model / name).exists()]
    assert [each.name for each in (model / "stages").iterdir()] == ["mono"]


def test_threads_make_no_difference_and_memory_stays_flat(speech, tmp_path, monkeypatch):
    monkeypatch.setattr(data_folder, "SHARD_FRAMES", 6000)

    def run(n_speakers, jobs):
        folder, model = speech(n_speakers, 12).write(tmp_path / "data"), tmp_path / f"{n_speakers}-{jobs}"
        train(folder, folder / "lexicon.txt", model, stages=["mono", "tri"], pdfs=20, gaussians=40, jobs=jobs)
        return (model / "final.mdl").read_bytes()

    assert run(8, 1) == run(8, 3)
    peaks = []
    for n_speakers in (4, 40):
        folder = speech(n_speakers, 12).write(tmp_path / "data")
        tracemalloc.start()
        train(folder, folder / "lexicon.txt", tmp_path / str(n_speakers), stages=["mono"], jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("constant", [False, True])
def test_one_short_utterance_gives_a_finite_model(speech, tmp_path, constant):
    said = speech(1, 1)
    said.features["s0-0"][:, : 5 if constant else 1] = 1
    folder = said.write(tmp_path / "data")
    train(folder, folder / "lexicon.txt", tmp_path / "model")
    model = GmmModel.load(tmp_path / "model")
    assert np.isfinite(model.scores(said.features["s0-0"])).all()


def test_recordings_train_a_model_that_hears_audio(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(2400) / 8000
    lines = []
    for number in range(12):
        words = rng.choice(["low", "high"], 3)
        tones = [0.3 * np.sin(2 * np.pi * (300 if word == "low" else 1800) * time) for word in words]
        samples = np.concatenate([np.zeros(1600), *tones, np.zeros(1600)])
        soundfile.write(tmp_path / f"u{number}.wav", samples + 0.001 * rng.normal(size=len(samples)), 8000)
        lines.append(f"u{number} {' '.join(words)}\n")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 8000)
    (tmp_path / "text").write_text("".join(lines) + "empty low\n")
    (tmp_path / "lexicon.txt").write_text("low L\nhigh H\n")
    with pytest.warns(InputWarning, match="skipped empty: it is empty"):
        train(tmp_path, tmp_path / "lexicon.txt", tmp_path / "model", stages=["mono"])
    model = GmmModel.load(tmp_path / "model")
    assert (model.sample_rate, model.frame_shift) == (8000, 0.01)
    best = model.scores(Audio.open(tmp_path / "u11.wav"))[35].argmax()
    assert model.phones[model.transitions.phone[model.transitions.pdf == best][0]][0] == words[0][0].upper()


def test_a_folder_of_other_files_is_not_written_over(corpus, cli, tmp_path):
    (tmp_path / "final.mdl").write_text("precious")
    result = cli("train", corpus, "--lexicon", corpus / "lexicon.txt", "-o", tmp_path)
    assert result.exit_code == 1
    assert "choose a new or empty folder" in result.stderr
    assert (tmp_path / "final.mdl").read_text() == "precious"


def test_mistakes_are_named(corpus, trained, tmp_path):
    lexicon, record = corpus / "lexicon.txt", (trained / "training.json").read_bytes()
    with pytest.raises(FormatError, match="no file `text`"):
        train(tmp_path, lexicon, tmp_path / "a")
    with pytest.raises(FormatError, match="in the order"):
        train(corpus, lexicon, tmp_path / "a", stages=["mono", "mmi", "tri"])
    (tmp_path / "lexicon.txt").write_text("other A\n")
    with pytest.raises(FormatError, match=r"no utterance is usable.*the lexicon lacks"):
        train(corpus, tmp_path / "lexicon.txt", tmp_path / "a")
    for damaged in (
        record[:50],
        b"[]",
        record.replace(b'"version": 1', b'"version": 2'),
        record.replace(b"name", b"x"),
    ):
        (tmp_path / "training.json").write_bytes(damaged)
        with pytest.raises(FormatError, match="cannot resume"):
            train(corpus, lexicon, tmp_path)


def test_training_needs_no_pynini_and_adapting_no_scipy():
    code = (
        "import sys, wfst_asr.acoustic.adaptation; assert 'scipy' not in sys.modules;"
        "import wfst_asr.train.recipe; assert 'pynini' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not shutil.which("gmm-align"), reason="needs Kaldi's programs on PATH")
def test_kaldi_reads_the_model_and_finds_the_same_alignments(trained, corpus, speech, tmp_path):
    folder, said, lexicon = trained / "stages" / "lda", speech(1, 10), read_lexicon(corpus / "lexicon.txt")
    model, data = GmmModel.load(folder), said.write(tmp_path)
    phones, arcs, state = PhoneSet(model.phones), ["0 1 0 0", "0 1 1 0"], 1
    for number, entry in enumerate(lexicon, 1):
        states = [1, *range(state + 1, state + len(entry.phones)), 0]
        state += len(entry.phones)
        for i, phone in enumerate(phones.encode(entry.phones, "", "")):
            arcs.append(f"{states[i]} {states[i + 1]} {phone} {0 if i else number}")
    (data / "L.txt").write_text("\n".join([*arcs, "1\n"]))
    numbers = {id: [lexicon.words.find(word) + 1 for word in text.split()] for id, text in said.texts.items()}
    (data / "ids").write_text("".join(f"{id} {' '.join(map(str, own))}\n" for id, own in numbers.items()))
    script = f"""set -eo pipefail
        fstcompile L.txt | fstarcsort --sort_type=olabel > L.fst
        compute-cmvn-stats ark:feats.ark ark:cmvn
        apply-cmvn ark:cmvn ark:feats.ark ark:- | splice-feats $(cat {folder}/splice_opts) ark:- ark:- |
        transform-feats {folder}/final.mat ark:- ark:- |
        gmm-align --beam=1000 {folder}/tree {folder}/final.mdl L.fst ark:- ark:ids ark:- |
        ali-to-phones --per-frame {folder}/final.mdl ark:- ark,t:-"""
    lines = subprocess.run(["bash", "-c", script], cwd=data, capture_output=True, check=True, text=True).stdout
    theirs = {id: list(map(int, row)) for id, *row in map(str.split, lines.splitlines())}
    for id, matrix in said.features.items():
        assert aligned_phones(model, lexicon, said.texts[id], model.scores(matrix)).tolist() == theirs[id]


def test_a_loaded_model_adapts_as_its_folder_does(trained, speech):
    features = speech(1, 1).features["s0-0"]
    assert load_model(trained).speaker([features]).transform is not None
    np.testing.assert_array_equal(GmmModel.load(trained).scores(features), load_model(str(trained)).scores(features))


@pytest.mark.parametrize("missing", [[], ["tree", "phones.txt"]])
def test_kaldis_files_alone_adapt_as_well_as_our_own(trained, speech, tmp_path, missing):
    own, new = GmmModel.load(trained / "stages" / "sat"), speech(1, 30, seed=5)
    own.save(tmp_path)
    for name in ["adaptation.safetensors", *missing]:
        (tmp_path / name).unlink()
    names = np.array([name.split("_")[0] for name in own.phones])
    phone_of_pdf = dict(zip(own.transitions.pdf[1:], names[own.transitions.phone[1:]], strict=True))

    def frame_errors(model, speaker):
        best = np.concatenate([model.scores(matrix, speaker).argmax(1) for matrix in new.features.values()])
        return np.mean(np.array([phone_of_pdf[pdf] for pdf in best]) != np.concatenate(list(new.phones.values())))

    kaldis = load_model(str(tmp_path))
    speaker = kaldis.speaker(new.features.values())
    ours, unadapted = frame_errors(own, own.speaker(new.features.values())), speaker._replace(transform=None)
    assert frame_errors(kaldis, speaker) < ours + (frame_errors(kaldis, unadapted) - ours) / 2
