"""Voice commands: meanings, rejection, wildcards and spotting. `--tune` runs on the data that chose the defaults."""

import argparse
import json
import random
import subprocess
import warnings
from functools import cache
from itertools import compress, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import DATA, ROOT, WORK, clock, report, run
from wfst_asr import Decoder, Graph, compile_graph, read_inputs
from wfst_asr.acoustic.model import load_model
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.errors import InputWarning
from wfst_asr.evaluate.wer import score
from wfst_asr.fst.arrays import Arcs
from wfst_asr.grammar.load import load_grammar
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.openfst.exporting import export_fst

COFFEE = ROOT / "grammars/coffee.grm"
DIGITS = ["ZERO", "OH", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE"]
MODELS: dict[str, dict[str, Any]] = {
    "ctc-char": {"tokens": DATA / "ctc-char/tokens.txt", "frame_shift": 0.02},
    "ctc-bpe": {"tokens": DATA / "ctc-bpe/tokens.txt", "frame_shift": 0.08},
    "librispeech-hmm": {
        "model": DATA / "librispeech-hmm/model",
        "lexicon": DATA / "librispeech-hmm/lexicon.txt",
        "frame_shift": 0.01,
    },
}
REPEATS = 3  # of the clips, so that starting a program counts for little
THRESHOLDS, SPOTTING_THRESHOLDS = (0.6, 0.8, 1.0, 1.25, 1.5), (0.7, 1.0, 1.5)


class Speech(NamedTuple):
    scores: np.ndarray
    words: list[str]
    cuts: list[int]  # word i is said between cuts i and i + 1

    def part(self, first: int, last: int) -> tuple[np.ndarray, list[str]]:
        return self.scores[self.cuts[first] : self.cuts[last]], self.words[first:last]


def compiled(sentences, **sources) -> Graph:
    (path := WORK / "sentences.txt").write_text("".join(f"{' '.join(words)}\n" for words in sentences))
    return compile_graph(grammar=path, **sources)


def gmm_scores(model, folder) -> dict[str, np.ndarray]:
    model, utterances = load_model(model), read_inputs([folder / "feats.ark"], utt2spk=folder / "utt2spk")
    return {one.id: model.scores(one.load(), speaker) for one, speaker in with_speakers(model, utterances)}


@cache
def read_speech(name: str, split: str) -> list[Speech]:
    """Return LibriSpeech utterances, each aligned with its transcript by a grammar of all the transcripts."""
    if is_hmm := "model" in MODELS[name]:
        scores, text = gmm_scores(MODELS[name]["model"], DATA / name / split), DATA / name / split / "text"
    else:
        scores, text = dict(np.load(DATA / name / f"{split}.npz")), DATA / name / f"{split}.txt"
    transcripts, speech = read_transcripts(text), []
    decoder = Decoder(compiled(transcripts.values(), **MODELS[name]), beam=1000 if is_hmm else 80, reject_threshold=1e9)
    for key, matrix in scores.items():
        words = decoder.decode(matrix).words
        if [word.text for word in words] == transcripts[key]:
            cuts = [(a.end_frame + b.start_frame) // 2 if is_hmm else b.start_frame for a, b in pairwise(words)]
            speech.append(Speech(matrix, transcripts[key], [0, *cuts, len(matrix)]))
    return speech


def coffee_orders(split: str) -> list[tuple[str, np.ndarray, dict[str, str]]]:
    """Return each clip's condition, its scores and its right tags."""
    labels = json.loads((DATA / "coffee/labels.json").read_text())
    clips = ((*key.split("-"), scores) for key, scores in np.load(DATA / f"coffee/{split}.npz").items())
    return [(kind, scores, {tag: text.strip() for tag, text in labels[key].items()}) for kind, key, scores in clips]


def decoded(decoder: Decoder, utterances, shift: float) -> tuple[list[Any], float]:
    """Return the results, and the seconds of speech decoded in a second."""
    results, seconds = clock(lambda: [decoder.decode(scores) for scores in utterances])
    return results, sum(map(len, utterances)) * shift / seconds


def share(flags) -> str:
    flags = list(flags)
    return f"{sum(flags)}/{len(flags)}"


def coffee(split: str) -> None:
    """Decode orders and unrelated speech; then orders for two drinks that the grammar has lost."""
    orders, others = coffee_orders(split), list(np.load(DATA / f"ctc-char/{split}.npz").values())
    graph, seconds = clock(lambda: compile_graph(grammar=COFFEE, **MODELS["ctc-char"]))
    report(compile_seconds=seconds)
    (WORK / "words.grm").write_text(COFFEE.with_name("words.grm").read_text())
    (WORK / "fewer.grm").write_text(COFFEE.read_text().replace('"cappuccino " | ', "").replace('"latte " | ', ""))
    fewer = compile_graph(grammar=WORK / "fewer.grm", **MODELS["ctc-char"])
    for threshold in (*THRESHOLDS, 1000):
        decoder, lacking = Decoder(graph, reject_threshold=threshold), Decoder(fewer, reject_threshold=threshold)
        for condition in ("clean", "noisy"):
            clips, tags = zip(*(order[1:] for order in orders if order[0] == condition), strict=True)
            results, speed = decoded(decoder, clips, 0.02)
            pairs = [(lacking.decode(scores), right) for scores, right in zip(clips, tags, strict=True)]
            lost = [right["coffeeDrink"] in ("latte", "cappuccino") for right in tags]
            report(
                threshold=threshold,
                clips=condition,
                right=share(result.tags == right for result, right in zip(results, tags, strict=True)),
                refused=sum(not result.matched for result in results),
                lost_drinks_refused=share(not result.matched for result, _ in compress(pairs, lost)),
                other_drinks_right=share(
                    result.tags == right for result, right in compress(pairs, np.logical_not(lost))
                ),
                speed=speed,
            )
        results, speed = decoded(decoder, others, 0.02)
        report(threshold=threshold, unrelated_matched=share(result.matched for result in results), speed=speed)


def kaldi(split: str) -> None:
    """Give Kaldi's decode-faster the coffee graph with our weights. It finds words only, and refuses nothing."""
    graph, meaning = compile_graph(grammar=COFFEE, **MODELS["ctc-char"]), load_grammar(COFFEE).meaning
    fst, options = export_fst(graph), graph.defaults
    table, words = Arcs.of(fst), dict(fst.output_symbols())
    arcs = table.arcs.copy()
    arcs["weight"] = options.lm_weight * arcs["weight"] - options.word_bonus * (arcs["olabel"] > 0)
    table._replace(arcs=arcs).to_fst().write(str(WORK / "coffee.fst"))
    for condition in ("clean", "noisy"):
        clips, tags = zip(*(order[1:] for order in coffee_orders(split) if order[0] == condition), strict=True)
        clips, tags = [scores.astype(np.float32) for scores in clips] * REPEATS, tags * REPEATS
        with writing_archive(WORK / "coffee.ark") as write:
            for number, scores in enumerate(clips):
                write(str(number), scores)
        results, speed = decoded(Decoder(graph), clips, 0.02)
        right = sum(result.tags == wanted for result, wanted in zip(results, tags, strict=True))
        report(clips=condition, decoder="wfst-asr", right=right // REPEATS, speed=speed)

        def seconds(*command: Any) -> float:
            return run(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).cpu_seconds

        files = WORK / "coffee.fst", f"ark:{WORK}/coffee.ark", f"ark,t:{WORK}/coffee.words"
        reading = seconds("feat-to-len", files[1], "ark:/dev/null")
        for beam, least in product((14, 18, 22, 26), (0, 20)):
            settings = f"--beam={beam}", f"--min-active={least}", "--acoustic-scale=1"
            searching = seconds("decode-faster", *settings, *files) - reading
            right = 0
            for number, found in read_transcripts(WORK / "coffee.words").items():
                sense = meaning.interpret([(words[int(word)],) * 2 for word in found])
                right += bool(sense) and sense.tags == tags[int(number)]
            speed = sum(map(len, clips)) * 0.02 / searching
            report(clips=condition, decoder="kaldi", beam=beam, min_active=least, right=right // REPEATS, speed=speed)


def digits(split: str) -> None:
    """Decode AN4, of which some utterances are only digits and the others have letters or other words."""
    folder, model = DATA / "an4" / ("test" if split == "test" else "train"), DATA / "an4/kaldi-tri1"
    (path := WORK / "digits.jsgf").write_text(f"#JSGF V1.0; grammar digits; public <d> = ({'|'.join(DIGITS)})+;")
    graph = compile_graph(model=model, lexicon=DATA / "an4/an4.dic", grammar=path)
    scores, transcripts = gmm_scores(model, folder), read_transcripts(folder / "text")
    covered = [set(transcripts[key]) <= set(DIGITS) for key in scores]
    for threshold in THRESHOLDS:
        results, speed = decoded(Decoder(graph, reject_threshold=threshold), list(scores.values()), 0.01)
        report(
            threshold=threshold,
            covered_accepted=share(result.matched for result in compress(results, covered)),
            others_refused=share(not result.matched for result in compress(results, np.logical_not(covered))),
            speed=speed,
        )


def lists(split: str) -> None:
    """Cut speech into commands of one to six words. List half of them, or those with one word changed."""
    for name, model in MODELS.items():
        rng, pieces = random.Random(0), []
        for speech in read_speech(name, split):
            cuts = np.cumsum([0, *rng.choices([1, 2, 2, 3, 3, 4, 5, 6], k=len(speech.words))]).tolist()
            pieces += [speech.part(first, last) for first, last in pairwise(cuts) if last <= len(speech.words)]
        pieces = [piece for piece in pieces if len("".join(piece[1])) > 3]
        pieces = rng.sample(pieces, min(600, len(pieces)))
        listed, sentences = pieces[::2], [words for _, words in pieces[::2]]
        unlisted = [scores for scores, words in pieces[1::2] if words not in sentences]
        vocabulary, changed = sorted({word for _, words in pieces for word in words if len(word) > 3}), []
        for scores, words in listed:
            if len(words) > 2 and (long := [word for word in words if len(word) > 3]):
                old = rng.choice(long)
                new = rng.choice([word for word in vocabulary if word != old])
                changed.append((scores, [new if word == old else word for word in words]))
        decoder, near = Decoder(compiled(sentences, **model)), Decoder(compiled([w for _, w in changed], **model))
        results, speed = decoded(decoder, [scores for scores, _ in listed], model["frame_shift"])
        others, refusing_speed = decoded(decoder, unlisted, model["frame_shift"])
        report(
            model=name,
            listed_right=share(result.text.split() == words for result, words in zip(results, sentences, strict=True)),
            unlisted_refused=share(not result.matched for result in others),
            one_word_changed_refused=share(not near.decode(scores).matched for scores, _ in changed),
            speed=speed,
            refusing_speed=refusing_speed,
        )


def wildcard_of(details: Any) -> str:
    return next(each.text for each in details.backtracer.hypotheses(details.path, details.names) if each.symbol == "$*")


def wildcard(split: str) -> None:
    """Give each utterance's first three words, a wildcard, and its last two words, which are optional."""
    for name, model in MODELS.items():
        speech = [one for one in read_speech(name, split) if len(one.words) > 7]
        graph = compiled([[*one.words[:3], "$*", "[", *one.words[-2:], "]"] for one in speech], **model)
        decoder, seconds = clock(lambda graph=graph: Decoder(graph))
        results, speed = decoded(decoder, [one.scores for one in speech], model["frame_shift"])
        pairs = [(result, one) for result, one in zip(results, speech, strict=True) if result.matched]
        free = [wildcard_of(result.details) for result, _ in pairs]
        references = {i: one.words[3:-2] for i, (_, one) in enumerate(pairs)}
        report(
            model=name,
            matched=share(result.matched for result in results),
            ending_swallowed=sum(result.text.endswith(text) for (result, _), text in zip(pairs, free, strict=True)),
            free_wer=score(references, dict(enumerate(free))).total.rate,
            speed=speed,
            load_seconds=seconds,
        )


def spotting(split: str) -> None:
    """Spot 50 single words of six letters or more, and 50 phrases of two or three words and ten letters or more."""
    for name, model in MODELS.items():
        speech = read_speech(name, split)
        hours = sum(len(one.scores) for one in speech) * model["frame_shift"] / 3600
        for kind, sizes, letters in (("words", [1], 6), ("phrases", [2, 3], 10)):
            places = [(one, i, i + n) for one in speech for n in sizes for i in range(len(one.words) - n + 1)]
            apart = [(one, i, i + sizes[i % len(sizes)]) for one in speech for i in range(0, len(one.words) - 2, 3)]
            every = sorted({tuple(one.words[first:last]) for one, first, last in apart})
            every = [phrase for phrase in every if len("".join(phrase)) >= letters]
            wanted = random.Random(0).sample(every, min(50, len(every)))
            graph = compiled(wanted, spot=True, **model)
            said = [place for place in places if tuple(place[0].words[place[1] : place[2]]) in wanted]
            for threshold in SPOTTING_THRESHOLDS:
                decoder = Decoder(graph, reject_threshold=threshold)
                results, speed = decoded(decoder, [one.scores for one in speech], model["frame_shift"])
                found = [(one, match) for one, result in zip(speech, results, strict=True) for match in result.matches]
                hits = sum(any(_is_hit(*place, *spot) for spot in found) for place in said)
                report(
                    model=name,
                    list=kind,
                    threshold=threshold,
                    hits=f"{hits}/{len(said)}",
                    false_alarms=sum(not any(_is_hit(*place, *spot) for place in said) for spot in found),
                    hours=hours,
                    speed=speed,
                )


def _is_hit(speech: Speech, first: int, last: int, searched: Speech, match: Any) -> bool:
    middle = (match.start_frame + match.end_frame) / 2
    is_there = searched is speech and speech.cuts[first] <= middle <= speech.cuts[last]
    return is_there and match.spoken.split() == speech.words[first:last]


PARTS = {part.__name__: part for part in (coffee, kaldi, digits, lists, wildcard, spotting)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", choices=PARTS, nargs="+")
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    for part in arguments.parts:
        PARTS[part]("tune" if arguments.tune else "test")
