import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kaldi_support import damaged, kaldi, load_all, random_gmms, small_model
from numpy.testing import assert_allclose, assert_array_equal

from wfst_asr.acoustic.base import drain, joined
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.acoustic.pipeline import RUNNING_START, RUNNING_WINDOW, FeaturePipeline, FeatureStream, Speaker
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.audio import Audio
from wfst_asr.io.inputs import read_inputs

RAW = np.random.default_rng(0).normal(3, 2, (1200, 13)).astype(np.float32)
AFFINE = np.random.default_rng(1).normal(0, 0.2, (6, 53)).astype(np.float32)
SPLICED = FeaturePipeline(splice=(2, 1), transform=AFFINE)


def chunks(array, size):
    return (array[start : start + size] for start in range(0, len(array), size))


def shifted(frames, by):
    return frames[(np.arange(len(frames)) + by).clip(0, len(frames) - 1)]


@pytest.mark.parametrize("frames", [1, 3, 50])
def test_deltas_and_splicing_repeat_the_edge_frames(frames):
    x = RAW[:frames] - RAW[:frames].mean(axis=0)
    delta = sum(k * shifted(x, k) for k in range(-2, 3)) / 10
    second = sum(j * k * shifted(x, j + k) for j in range(-2, 3) for k in range(-2, 3)) / 100
    assert_allclose(FeaturePipeline(deltas=(2, 2)).apply(RAW[:frames]), np.hstack((x, delta, second)), atol=1e-5)
    spliced = np.hstack([*(shifted(x, k) for k in range(-2, 2)), np.ones((frames, 1))]) @ AFFINE.T
    assert_allclose(SPLICED.apply(RAW[:frames]), spliced, atol=1e-5)
    fmllr = AFFINE[:, :7]
    adapted = SPLICED.apply(RAW[:frames], Speaker.of([RAW[:frames]])._replace(transform=fmllr))
    assert_allclose(adapted, spliced @ fmllr[:, :6].T + fmllr[:, 6], atol=1e-5)


def test_a_stream_is_normalised_by_its_recent_past():
    features = FeatureStream(FeaturePipeline(), None, 13).accept(RAW, last=True)
    for frame, past in ((0, RAW[:RUNNING_START]), (500, RAW[:501]), (1199, RAW[-RUNNING_WINDOW:])):
        assert_allclose(features[frame], RAW[frame] - past.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("size", [1, 7, 999])
def test_streamed_features_score_the_same_in_any_chunks(size):
    model, speaker = small_model(), Speaker.of([RAW])
    assert_array_equal(joined(drain(model.stream(speaker), chunks(RAW, size))), model.scores(RAW))
    assert_array_equal(joined(drain(model.stream(), chunks(RAW, size))), joined(drain(model.stream(), [RAW])))
    assert_array_equal(joined(model.blocks(RAW)), model.scores(RAW))


@pytest.mark.parametrize(("rate", "size"), [(16000, 37), (16000, 4000), (44100, 1000)])
def test_streamed_samples_score_as_the_whole_recording(rate, size):
    model, samples = small_model(), np.random.default_rng(2).normal(0, 0.1, rate)
    speaker = model.speaker([Audio.of(samples, rate)])
    streamed = joined(drain(model.stream(speaker, rate), chunks(samples, size)))
    assert_array_equal(streamed, model.scores(Audio.of(samples, rate)))
    assert streamed.shape == (98, 8)


def test_nothing_gives_no_frames():
    model = small_model()
    for scores in (model.scores(RAW[:0]), model.scores(np.zeros(100)), model.stream().finish()):
        assert scores.shape == (0, 8)


def test_a_long_stream_takes_flat_memory():
    stream, sizes = small_model().stream(), []
    tracemalloc.start()
    for _ in range(40):
        stream.accept(RAW)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[3] + 50_000


def test_a_speakers_statistics_span_its_utterances_and_skip_bad_ones(tmp_path):
    np.savez(tmp_path / "x.npz", a=RAW[:9], b=RAW[9:20], nan=RAW * np.nan, vector=RAW[0], c=RAW[20:50])
    (tmp_path / "utt2spk").write_text("a ann\nb bob\nnan ann\nvector ann\nc ann\n")
    pairs = with_speakers(small_model(), read_inputs([tmp_path / "x.npz"], utt2spk=tmp_path / "utt2spk"))
    counts = [(utterance.id, speaker.stats[0, -1]) for utterance, speaker in pairs]
    assert counts == [("a", 39), ("b", 11), ("nan", 39), ("vector", 39), ("c", 39)]


@pytest.mark.parametrize("binary", [True, False])
def test_saving_replaces_the_model_that_was_there(tmp_path, binary):
    both = FeaturePipeline(deltas=(1, 2), transform=AFFINE[:, :26])
    for model in (
        small_model(SPLICED, 6),
        small_model(),
        small_model(both, 6),
        small_model(FeaturePipeline(False), 13),
    ):
        model.save(tmp_path, binary)
        loaded = GmmModel.load(tmp_path)
        assert (loaded.phones, loaded.frame_shift) == (model.phones, 0.01)
        assert_allclose(loaded.scores(RAW[:20]), model.scores(RAW[:20]), atol=0.02)


def test_adapted_mixtures_serve_only_speakers_with_a_transform(tmp_path):
    model = small_model()
    model.unadapted_gmms = random_gmms([1] * 8, 39, seed=5)
    model.save(tmp_path)
    loaded, features = GmmModel.load(tmp_path), model.pipeline.apply(RAW)
    assert_allclose(loaded.scores(RAW, Speaker.of([RAW])), model.unadapted_gmms.scores(features), atol=0.02)
    speaker = Speaker.of([RAW])._replace(transform=np.eye(39, 40))
    assert_allclose(loaded.scores(RAW, speaker), model.gmms.scores(features), atol=0.02)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tree", "ContextDependency 1 0 ToPdf CE 0 EndContextDependency", "1 pdfs in the tree, 8"),
        ("phones.txt", "<eps> 0\nSIL 1\n", "does not name phone 2"),
        ("delta_opts", "--delta-order=3", "check splice_opts, delta_opts"),
        ("cmvn_opts", "--norm-vars=maybe", "cmvn_opts: --norm-vars cannot be 'maybe'"),
        ("mfcc.conf", "--vtln-warp=1.1", "mfcc.conf: the option --vtln-warp"),
    ],
)
def test_files_that_do_not_fit_are_named(tmp_path, name, content, cause):
    small_model().save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(FormatError, match=cause):
        GmmModel.load(tmp_path)


@pytest.fixture(scope="module", params=[True, False])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    small_model(FeaturePipeline(splice=(0, 0), transform=AFFINE[:2, :13]), 2).save(folder, request.param)
    return folder


@pytest.mark.filterwarnings("error")
@settings(max_examples=250)
@given(st.data())
def test_a_damaged_folder_is_refused_or_scores_finitely(saved, draws):
    path = saved / draws.draw(st.sampled_from(["final.mdl", "tree"] * 3 + sorted(p.name for p in saved.iterdir())))
    whole = path.read_bytes()
    path.write_bytes(draws.draw(damaged(whole)))
    try:
        model = GmmModel.load(saved)
        assert np.isfinite(model.scores(RAW[:5, : model.raw_dim])).all()
        assert len(model.tree.pdfs([[1, 2, 3]] * model.tree.width, 0)) == 3
    except (FormatError, UnsupportedError) as error:
        assert "\n" not in str(error)
    finally:
        path.write_bytes(whole)


@pytest.mark.parametrize(
    ("model", "speech", "options"),
    [
        ("an4/kaldi-tri1", "an4/test", "--norm-vars=true"),
        ("librispeech-hmm/model", "librispeech-hmm/tune", "--norm-vars=false"),
    ],
)
def test_features_and_scores_are_kaldis(data, tmp_path, model, speech, options):
    folder = shutil.copytree(data / model, tmp_path / "model", copy_function=shutil.copyfile)
    (folder / "cmvn_opts").write_text(options)
    with writing_archive(tmp_path / "raw") as write:
        write("a", raw := next(read_inputs([data / speech])).load()[:120])
    steps = f"ark:compute-cmvn-stats ark:{tmp_path}/raw ark:- | apply-cmvn {options} ark:- ark:{tmp_path}/raw ark:- |"
    if (folder / "final.mat").exists():
        steps += (
            f"splice-feats --config={tmp_path}/splice ark:- ark:- | transform-feats {folder}/final.mat ark:- ark:- |"
        )
        (tmp_path / "splice").write_text((folder / "splice_opts").read_text().replace(" ", "\n"))
    else:
        steps += "add-deltas ark:- ark:- |"
    kaldi("copy-feats", steps, f"ark:{tmp_path}/features")
    kaldi("gmm-compute-likes", folder / "final.mdl", f"ark:{tmp_path}/features", f"ark:{tmp_path}/scores")
    ours = GmmModel.load(folder)
    assert_allclose(ours.pipeline.apply(raw), load_all(tmp_path / "features")["a"], atol=1e-4)
    errors = abs(ours.scores(raw) - load_all(tmp_path / "scores")["a"])
    assert errors.mean() < 0.005 and errors.max() < 0.25


def test_kaldis_decoder_finds_its_own_words_in_our_scores(data, cli, tmp_path):
    folder = data / "an4/kaldi-tri1"
    assert cli("scores", "--model", folder, data / "an4/test", "-o", tmp_path / "x.ark").exit_code == 0
    settings = "--beam=60", "--acoustic-scale=0.0625", folder / "final.mdl", folder / "HCLG.fst"
    lines = kaldi("decode-faster-mapped", *settings, f"ark:{tmp_path}/x.ark", "ark,t:-").splitlines()
    words = dict(reversed(line.split()) for line in (folder / "words.txt").read_text().splitlines())
    found = [[key, *map(words.get, ids)] for key, *ids in map(str.split, lines)]
    assert found == [line.split() for line in (folder / "expected.txt").read_text().splitlines()]
