"""The samples, and what Kaldi computes with them, come from scripts/make_nnet3_samples.py."""

import math
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pynini
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from search_support import ngram

from wfst_asr import Decoder, FormatError, UnsupportedError, compile_graph, import_fst
from wfst_asr.acoustic.base import drain, joined
from wfst_asr.acoustic.dense_scorer import instruction_sets
from wfst_asr.acoustic.model import load_model
from wfst_asr.acoustic.nnet3.model import Nnet3Model
from wfst_asr.graph.defaults import DEFAULTS
from wfst_asr.io.audio import Audio

SAMPLES = Path(__file__).parent / "nnet3_samples"
NETWORKS = ["tdnnf", "tdnn", "cnn", "fast_lstm", "lstm", "gru"]
ONLINE = dict(np.load(SAMPLES / "online/expected.npz"))
SPEECH = [ONLINE[f"samples{number}"] for number in range(3)]


def copy(name, tmp_path, extractor=True):
    folder = shutil.copytree(SAMPLES / name, tmp_path / name)
    if extractor and name != "online":
        shutil.copytree(SAMPLES / "online/ivector_extractor", folder / "ivector")
        for conf in ("splice.conf", "online_cmvn.conf"):
            shutil.copy(SAMPLES / "online/conf" / conf, folder / "ivector")
    return folder


def edited(name, tmp_path, old, new):
    folder = copy(name, tmp_path)
    text = (folder / "text.mdl").read_text()
    assert old in text
    (folder / "final.mdl").write_text(text.replace(old, new))
    return folder


def with_fixed_ivector(folder, **options):
    """Return a model that takes the i-vector as more features, its input, and nnet3-compute's scores."""
    model, expected = Nnet3Model(folder, **options), np.load(folder / "expected.npz")
    model.scorer.extractor, model.scorer.dim = None, model.scorer.network.input_dim
    features = expected["features"]
    return model, np.hstack([features, np.tile(expected["ivector"], (len(features), 1))]), expected["scores"]


def streamed(model, source, seed, speaker=None):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(source), 10 * seed))
    return joined(drain(model.stream(speaker), np.split(source, cuts)))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("instructions", instruction_sets())
def test_scores_are_those_of_nnet3_compute(name, instructions, tmp_path):
    folder = copy(name, tmp_path)
    for quantize, tolerance in ((False, 1e-4), (True, 1e-2)):
        model, features, expected = with_fixed_ivector(folder, quantize=quantize, instructions=instructions)
        assert np.ptp(expected, axis=0).min() > 10 * tolerance
        assert_allclose(scores := model.scores(features), expected, atol=tolerance)
        for seed in (1, 9):
            assert_array_equal(streamed(model, features, seed), scores)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_text_model_is_the_same(name, tmp_path):
    model, features, expected = with_fixed_ivector(edited(name, tmp_path, "", ""), quantize=False)
    assert_allclose(model.scores(features), expected, atol=2e-4)


@pytest.mark.parametrize("variant", ["ivectors", "normalised_ivectors", "text"])
def test_ivectors_are_kaldis_through_a_speakers_utterances(variant, tmp_path):
    folder = copy("online", tmp_path)
    if variant == "text":
        (folder / "text.ie").replace(folder / "ivector_extractor/final.ie")
    with open(folder / "conf/ivector_extractor.conf", "a") as conf:
        conf.write(f"--online-cmvn-iextractor={variant == 'normalised_ivectors'}\n")
    model = load_model(folder)
    for number, samples in enumerate(SPEECH):
        speaker, features = model.speaker(SPEECH[:number]), model.raw_features(samples)
        chunks = np.split(features, range(2, len(features), 10))  # splicing looks one frame ahead
        found = np.delete(model.scorer.extractor.ivectors(chunks, speaker and speaker.ivector), -2, axis=0)
        assert_allclose(found, ONLINE[f"{variant.replace('text', 'ivectors')}{number}"], atol=1e-3)


def test_audio_scores_as_in_kaldis_online_decoder():
    model = Nnet3Model(SAMPLES / "online", quantize=False)
    for number, samples in enumerate(SPEECH):
        speaker = model.speaker(SPEECH[:number])
        assert_allclose(scores := model.scores(samples, speaker), ONLINE[f"scores{number}"], atol=2e-4)
        assert_array_equal(streamed(model, samples, 7, speaker), scores)
    assert abs(model.scores(SPEECH[2]) - ONLINE["scores2"]).max() > 0.01  # so the speaker did matter


@pytest.mark.parametrize("frames", [0, 1, 2, 3, 4, 23, 24, 25, 33, 34, 35, 48, 82])
def test_a_short_utterance_has_all_its_frames(frames):
    model = load_model(SAMPLES / "online")
    features = model.raw_features(SPEECH[0])[:frames]
    scores = model.scores(features)
    assert len(scores) == math.ceil(frames / 3)
    assert_array_equal(joined(drain(model.stream(), features[:, None])), scores)


def test_a_real_model_streams_the_scores_that_it_gives_whole(data, tmp_path):
    with tarfile.open(data / "vosk-en/model.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = pickle.loads(pickle.dumps(load_model(tmp_path / "vosk-en")))
    samples = Audio.open(min((data / "speech/test").glob("*.opus"))).samples()
    assert_array_equal(streamed(model, samples, 5), scores := model.scores(samples))
    assert_allclose(scores, Nnet3Model(model.name, quantize=False).scores(samples), atol=0.01)


def test_a_model_that_has_scored_can_be_pickled():
    model = load_model(SAMPLES / "online")
    scores = model.scores(SPEECH[1])
    assert_array_equal(pickle.loads(pickle.dumps(model)).scores(SPEECH[1]), scores)


def test_offline_cmvn_is_by_speaker_or_utterance(tmp_path):
    folder = copy("tdnn", tmp_path)
    plain, features = load_model(folder), np.load(folder / "expected.npz")["features"] * 3 + 2
    (folder / "cmvn_opts").write_text("--norm-means=true --norm-vars=true\n")
    model, part = load_model(folder), features[:40]
    for speaker, heard in ((None, part), (model.speaker([part, features[40:]]), features)):
        assert_allclose(model.scores(part, speaker), plain.scores((part - heard.mean(0)) / heard.std(0)), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "lm_weight", "loop_cost"), [("tdnnf", 1, 1), ("cnn", 1, 1), ("tdnn", 10, 0.1)], ids=str
)
def test_each_kind_has_its_weights(name, lm_weight, loop_cost):
    graph = compile_graph(model=SAMPLES / name, lexicon={"ab": "a b", "b": "b"}, lm=ngram(["ab b", "b"]))
    assert graph.defaults.lm_weight == pytest.approx(lm_weight, rel=0.3)
    assert DEFAULTS[graph.kind].self_loop_scale == loop_cost


@pytest.mark.parametrize(("name", "lm_weight"), [("tdnnf", 1), ("cnn", 1), ("tdnn", 10)])
def test_each_kind_has_its_weight_in_an_imported_graph(name, lm_weight):
    fst, words = pynini.Fst(), pynini.SymbolTable()
    loop = int(load_model(SAMPLES / name).transitions.is_loop[1:].argmax()) + 1
    fst.set_start(fst.add_state()).set_final(0).add_arc(0, pynini.Arc(loop, 1, 0, 0))
    for word in ("<eps>", "a"):
        words.add_symbol(word)
    graph = import_fst(fst.set_output_symbols(words), model=SAMPLES / name)
    assert graph.defaults.lm_weight == pytest.approx(lm_weight, rel=0.3)


def test_a_folder_decodes_audio():
    model = load_model(SAMPLES / "online")
    graph = compile_graph(model=model, lexicon={"ab": "a b", "b": "b"}, lm=ngram(["ab b", "b"]))
    assert graph.frame_shift == pytest.approx(0.03)
    assert Decoder(graph, model=model).decode(SPEECH[0]).text == Decoder(graph).decode(ONLINE["scores0"]).text


def vosk_folder(tmp_path, flat):
    """Lay the online sample out as Vosk would."""
    folder = copy("tdnnf", tmp_path)
    (folder / "frame_subsampling_factor").unlink()
    am, conf, graph = (folder if flat else folder / name for name in ("am", "conf", "graph"))
    for each in (am, conf, graph):
        each.mkdir(exist_ok=True)
    (folder / "final.mdl").rename(am / "final.mdl")
    (graph / "HCLG.fst").touch()
    shutil.copy(SAMPLES / "online/conf/mfcc.conf", conf)
    if not flat:
        (conf / "model.conf").write_text(
            "--beam=11 --frame-subsampling-factor=3\n--endpoint.silence-phones=1:2\n--determinize-max-delay=20\n"
            "--endpoint.rule2.min-trailing-silence=0.75\n"
        )
    return folder, am, conf, graph


@pytest.mark.parametrize("flat", [True, False])
def test_vosks_layouts(flat, tmp_path):
    folder, am, conf, graph = vosk_folder(tmp_path, flat)
    model = load_model(folder)
    assert (model.graph_folder, model.rescore_folder, model.sample_rate) == (graph, None, 8000)
    assert model.frame_shift == pytest.approx(0.03)
    assert (model.search_options["beam"], model.endpoint) == ((13, 0.5) if flat else (11, 0.75))
    assert model.scorer.cmvn is None
    scores = model.scores(SPEECH[0])

    shutil.copy(folder / "ivector/global_cmvn.stats", am)
    assert abs(load_model(folder).scores(SPEECH[0]) - scores).max() > 0.01
    (conf / "pitch.conf").touch()
    with pytest.raises(UnsupportedError, match="pitch features"):
        load_model(folder).scores(SPEECH[0])


def test_a_training_folder_finds_its_recipes_conf_and_extractor(tmp_path):
    vosk, _, conf, _ = vosk_folder(tmp_path, flat=True)
    folder, extractor = copy("tdnnf", tmp_path / "exp/chain", extractor=False), tmp_path / "exp/nnet3/extractor"
    with pytest.raises(FormatError, match="takes i-vectors, and there is no extractor"):
        load_model(folder).scores(np.zeros((5, 8)))
    shutil.copytree(vosk / "ivector", extractor)
    (extractor / "splice.conf").rename(extractor / "splice_opts")
    (other := tmp_path / "exp/another/extractor").mkdir(parents=True)
    for each, identity in ((folder, "1f"), (extractor, "1f"), (other, "2e")):
        (each / "final.ie.id").write_text(identity)
    (other / "final.ie").touch()
    (tmp_path / "conf").mkdir()
    shutil.copy(conf / "mfcc.conf", tmp_path / "conf/mfcc_hires.conf")
    (folder / "cmvn_opts").write_text("--norm-means=false --norm-vars=false\n")
    (folder / "graph_tgsmall").mkdir()
    (folder / "graph_tgsmall/HCLG.fst").touch()
    assert load_model(folder).graph_folder == folder / "graph_tgsmall"
    assert_array_equal(load_model(folder).scores(SPEECH[0]), load_model(vosk).scores(SPEECH[0]))

    for each in (folder, vosk):
        shutil.copy(extractor / "global_cmvn.stats", each)
    for each in (folder / "online_cmvn", tmp_path / "conf/online_cmvn.conf"):
        each.touch()
    (folder / "cmvn_opts").write_text("--config=conf/online_cmvn.conf\n")
    assert load_model(folder).scorer.cmvn
    assert_array_equal(load_model(folder).scores(SPEECH[0]), load_model(vosk).scores(SPEECH[0]))


@pytest.mark.parametrize(
    ("name", "old", "new", "error", "message"),
    [
        ("tdnn", "PnormComponent", "MaxpoolingComponent", UnsupportedError, "MaxpoolingComponent is not supported"),
        ("tdnn", "Offset(input, -4)", "Round(input, 4)", UnsupportedError, "descriptor Round"),
        ("tdnn", "Offset(input, -4)", "ReplaceIndex(input, t, 0)", UnsupportedError, "descriptor ReplaceIndex"),
        ("lstm", "Offset(r, -1)", "Offset(r, 1)", UnsupportedError, "BLSTM"),
        ("cnn", "<RequiredTimeOffsets> [ -3 0 ]", "<RequiredTimeOffsets> [ 0 ]", UnsupportedError, "pads in time"),
        ("lstm", "IfDefined(Offset(r, -1))", "Offset(r, -1)", FormatError, "depends on itself"),
        ("lstm", "Offset(r, -1)", "r", FormatError, "depends on itself"),
        ("tdnn", "Offset(input, -4)", "Offset(input, -4000)", FormatError, "1,000 frames"),
        ("tdnn", "Offset(input, -4)", "Offset(output2, -4)", FormatError, "no node 'output2'"),
        ("tdnn", "Const(0.5, 2)", "Const(0.5, 3)", FormatError, "takes 26 columns, and is given 27"),
        ("tdnn", "Const(0.5, 2)", "Const(0.5, 999999999)", FormatError, "32,768 are allowed"),
        ("tdnn", "Const(0.5, 2)", "Scale(1, " * 50 + "input" + ")" * 50, FormatError, "not a descriptor"),
        ("tdnn", "[ 0.5 -1 ", "[ nan -1 ", FormatError, "NaN"),
        ("tdnn", "<Nnet3>", "<Nnet>", UnsupportedError, "neither Gaussians nor an nnet3 network"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_network_that_cannot_run_is_refused_by_name_but_compiles(name, old, new, error, message, tmp_path):
    model = load_model(edited(name, tmp_path, old, new))
    with pytest.raises(error, match=f"final.mdl: .*{message}"):
        model.scores(np.zeros((5, 8)))
    assert model.phones == ["<eps>", "SIL", "a", "b"]


@pytest.mark.parametrize(
    "limit",
    [
        "file.MAX_NODES",
        "file.MAX_FIELDS",
        "layers.MAX_TERMS",
        "translate.MAX_PARAMETERS",
        "schedule.MAX_LAYERS",
        "schedule.MAX_CONTEXT",
        "network.MAX_BYTES",
        "network.MAX_STREAM_BYTES",
        "ivector.MAX_DIM",
        "ivector.MAX_NUMBERS",
        "cmvn.MAX_WINDOW",
        "folder.MAX_CHUNK",
    ],
)
def test_a_model_past_a_limit_is_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setenv("WFST_ASR_CACHE", str(tmp_path))
    monkeypatch.setattr(f"wfst_asr.acoustic.nnet3.{limit}", 3)
    with pytest.raises(FormatError, match=r"online.*(over|past the limit|make)"):
        load_model(SAMPLES / "online").scores(SPEECH[1])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("ivector_extractor/final.ie", "ivector_extractor/final.dubm", "final.ie: expected <IvectorExtractor>"),
        ("ivector_extractor/final.dubm", "tree", "final.dubm: expected <DiagGMM>"),
        ("ivector_extractor/final.mat", "ivector_extractor/global_cmvn.stats", "final.mat: this does not take"),
        ("ivector_extractor/global_cmvn.stats", "ivector_extractor/final.mat", "global_cmvn.stats: these are not"),
        ("ivector_extractor/final.ie", None, "final.ie', which is not in this folder"),
        ("conf/mfcc.conf", "--num-ceps=5", "mfcc.conf: this makes 5 features, and the network takes 8, as .* pitch"),
        ("conf/online.conf", "--add-pitch=true", "pitch features"),
        ("conf/online.conf", "--feature-type=plp", "plp features"),
        ("frame_subsampling_factor", None, "there is no frame_subsampling_factor"),
        ("frame_subsampling_factor", "2.5", "make it 1 to 16"),
    ],
)
def test_a_wrong_file_is_named(file, content, message, tmp_path):
    folder = copy("online", tmp_path)
    (folder / file).unlink()
    if content:
        (folder / file).write_bytes(
            (folder / content).read_bytes() if (folder / content).exists() else content.encode()
        )
    with pytest.raises((FormatError, UnsupportedError), match=message):
        load_model(folder).scores(SPEECH[0])
