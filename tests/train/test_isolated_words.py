from itertools import islice

import numpy as np
import pytest
import soundfile

from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio
from wfst_asr.train.isolated import WordRecogniser, read_clips, sharpen, train_words


def sweep(word, rng):
    time = np.arange(rng.integers(2000, 4000)) / 8000
    pitch = np.linspace(*{"up": (400, 2500), "down": (2500, 400)}[word], len(time))
    return rng.uniform(0.05, 0.5) * np.sin(2 * np.pi * pitch.cumsum() / 8000) + 0.003 * rng.normal(size=len(time))


def write_clips(folder, pattern):
    rng = np.random.default_rng(0)
    for number, word in enumerate(["up", "down"] * 6):
        (path := folder / pattern.format(word=word, number=number)).parent.mkdir(exist_ok=True, parents=True)
        soundfile.write(path, sweep(word, rng), 8000)
    return folder


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("{word}/x_{number}.wav", []),
        ("{word}_{number}.flac", ["--kind", "lbg", "--criterion", "mce"]),
        ("{number}.wav", ["--kind", "kmeans", "--criterion", "mmi"]),
    ],
)
def test_words_are_learned_from_folders_names_or_a_text_file(cli, tmp_path, pattern, options):
    clips, model, rng = write_clips(tmp_path / "clips", pattern), tmp_path / "model", np.random.default_rng(1)
    if "word" not in pattern:
        (clips / "text").write_text("".join(f"{n} {word}\n" for n, word in enumerate(["up", "down"] * 6)))
    soundfile.write(clips / pattern.format(word="up", number=99), np.zeros(0), 8000, format="WAV")
    result = cli("isolated", "train", clips, "-o", model, *options)
    assert result.exit_code == 0
    assert "it is empty" in result.stderr
    for name, samples in {"a": sweep("down", rng), "b": np.pad(sweep("up", rng), 8000), "c": np.zeros(0)}.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    result = cli("isolated", "recognise", model, *(tmp_path / f"{name}.wav" for name in "acb"))
    assert (result.stdout, result.exit_code) == ("a down\nb up\n", 1) and "c.wav: it is empty" in result.stderr
    assert WordRecogniser.load(model).recognise(Audio.of(sweep("up", rng)[:300], 8000)) in ("up", "down")


@pytest.mark.parametrize("kind", ["mixtures", "lbg"])
def test_a_damaged_model_is_refused_or_harmless(tmp_path, kind):
    clips, path, rng = (
        read_clips([write_clips(tmp_path, "{word}_{number}.wav")]),
        tmp_path / "m",
        np.random.default_rng(0),
    )
    recogniser = train_words(clips, kind, states=2, gaussians=1, codewords=4)
    recogniser.save(path)
    whole, audio = path.read_bytes(), Audio.of(sweep("up", rng), 8000)
    loaded = WordRecogniser.load(path)
    np.testing.assert_allclose(loaded.log_likelihoods(clips.features), recogniser.log_likelihoods(clips.features))
    for case in range(100):
        content = bytearray(whole)
        content[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(content[: rng.integers(len(whole))] if case < 20 else content)
        try:
            assert WordRecogniser.load(path).recognise(audio)
            assert case >= 20
        except FormatError:
            pass


def test_one_word_is_not_enough(tmp_path):
    with pytest.raises(FormatError, match="two or more"):
        train_words(read_clips([write_clips(tmp_path, "clip_{number}.wav")]))


@pytest.fixture(scope="module")
def digits(data):
    paths = sorted((data / "digits").glob("*.flac"))
    return [read_clips([p for p in paths if (int(p.stem.split("_")[2]) < 5) == test]) for test in (False, True)]


def errors(recogniser, clips):
    return (
        np.array(list(recogniser.models))[recogniser.log_likelihoods(clips.features).argmax(1)] != clips.words
    ).sum()


@pytest.mark.parametrize(("kind", "accuracy"), [("lbg", 0.93), ("mixtures", 0.98)])
def test_spoken_digits_are_recognised(digits, kind, accuracy):
    assert errors(train_words(digits[0], kind), digits[1]) <= 300 * (1 - accuracy)


@pytest.mark.parametrize(("criterion", "sign"), [("mmi", 1), ("mce", -1)])
def test_discriminative_training_cuts_the_errors_of_a_small_model(digits, criterion, sign):
    steps = list(islice(sharpen(train_words(digits[0], states=2, gaussians=1), digits[0], criterion), 11))
    assert (sign * np.diff([objective for _, objective in steps]) > 0).all()
    assert errors(steps[-1][0], digits[1]) < 0.7 * errors(steps[0][0], digits[1])
