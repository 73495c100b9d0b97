"""Import, export, alignment and tuning, beside Kaldi: `scripts/benchmark tools [NAME...]`."""

import json
import subprocess
import sys
from collections import defaultdict

import numpy as np

from benchmarks.books import HMM, Speech, books_graph, kaldi_graph
from benchmarks.common import BASELINES, WFST_ASR, WORK, clock, report, run
from benchmarks.lattices import kaldi, kaldi_features, table
from wfst_asr import Decoder, Graph, tune
from wfst_asr.acoustic.model import load_model

NAME, MODEL = "librispeech-hmm", HMM / "model"
QUIET = {"stderr": subprocess.DEVNULL}


def importing() -> None:
    """Import Kaldi's graphs of the books, and decode with them at the defaults."""
    for name, file, options in (
        ("ctc-char", "TLG.fst", ("--frame-shift", 0.02)),
        (NAME, "HCLG.fst", ("--model", MODEL)),
    ):
        folder, graph, speech = kaldi_graph(name), WORK / "imported.wfst", Speech.load(name, "test")
        usage = run(*WFST_ASR, "import", folder / file, "--words", folder / "words.txt", *options, "-o", graph)
        texts, speed = speech.decode(Decoder(graph, model=speech.model, lattice_beam=0))
        megabytes = (folder / file).stat().st_size / 1e6
        report(imported=file, megabytes=megabytes, **usage._asdict(), wer=speech.wer(texts), speed=speed)


def exporting() -> None:
    """Export our triphone graph of the books, and have Kaldi decode with it."""
    (folder := WORK / "exported").mkdir(exist_ok=True)
    files = ("-o", folder / "HCLG.fst", "--words", folder / "words.txt")
    usage = run(*WFST_ASR, "export", books_graph(NAME), "--model", MODEL, *files)
    texts = table(kaldi(BASELINES / "kaldi_hmm_decode.sh", MODEL, folder, HMM / "test", 13).stdout)
    megabytes = (folder / "HCLG.fst").stat().st_size / 1e6
    report(exported="HCLG.fst", megabytes=megabytes, **usage._asdict(), kaldi_wer=Speech.load(NAME, "test").wer(texts))


def aligning() -> None:
    """Align the test set as gmm-align does in Kaldi's recipes. Only our time includes the feature pipeline."""
    lang, test, ctm, ali = HMM / "kaldi-lang", HMM / "test", WORK / "aligned.ctm", f"ark:{WORK}/aligned.ali"
    ids, references = table((lang / "words.txt").read_text()), table((test / "text").read_text())
    rows = ([key, *(ids.get(word, ids["<UNK>"])[0] for word in words)] for key, words in references.items())
    (labels := WORK / "aligned.int").write_text("".join(" ".join(row) + "\n" for row in rows))
    with open(lexicon := WORK / "L_disambig.fst", "wb") as stream:
        run("xz", "-cd", lang / "L_disambig.fst.xz", stdout=stream)
    options = ("--acoustic-scale=0.1", "--self-loop-scale=0.1", "--beam=10", "--retry-beam=40")
    files = (MODEL / "tree", MODEL / "final.mdl", lexicon, kaldi_features("test"), f"ark,t:{labels}", ali)
    usage = run("gmm-align", *options, f"--read-disambig-syms={lang}/disambig.int", *files, **QUIET)
    names = {number: name for name, (number,) in table((MODEL / "phones.txt").read_text()).items()}
    theirs, ours = defaultdict(list), defaultdict(list)
    for line in kaldi("ali-to-phones", "--ctm-output", MODEL / "final.mdl", ali, "-").stdout.splitlines():
        key, _, start, size, phone = line.split()
        theirs[key] += [float(start)] * names[phone].endswith(("_B", "_S"))
        theirs[key] += [float(start) + float(size)] * names[phone].endswith(("_E", "_S"))
    report(aligner="gmm-align", utterances=len(theirs), **usage._asdict())

    inputs = (test / "text", test / "feats.ark", "--utt2spk", test / "utt2spk", "--model", MODEL, "--jobs", 1)
    usage = run(*WFST_ASR, "align", books_graph(NAME), *inputs, "-o", ctm, **QUIET)
    for key, _, start, size, _ in map(str.split, ctm.read_text().splitlines()):
        ours[key] += [float(start), float(start) + float(size)]
    both = [key for key in theirs if len(theirs[key]) == len(ours[key]) and set(references[key]) <= ids.keys()]
    gaps = np.abs(np.concatenate([np.subtract(ours[key], theirs[key]) for key in both]))
    shares = {"same": np.mean(gaps < 0.005), "within_a_frame": np.mean(gaps < 0.015)}
    report(aligner="ours", utterances=len(ours), **usage._asdict(), boundaries=len(gaps), **shares)


def long() -> None:
    """Align one long recording, with its transcript and with one that has a twentieth cut and a twentieth added."""
    for name, parts, shift in (("ctc-char", ("test", "tune"), 0.02), (NAME, ("train",), 0.01)):
        sets = [Speech.load(name, part) for part in parts]
        utterances = [(_centred(s, key), s.references[key]) for s in sets for key in s.inputs]
        ends = np.cumsum([len(matrix) for matrix, _ in utterances]) * shift
        for minutes, damaged in ((15, False), (60, False), (60, True)):
            matrices, texts = map(list, zip(*utterances[: ends.searchsorted(60 * minutes)], strict=True))
            written = texts
            if damaged:
                n, added = len(texts) // 20, [[word for text in texts[::-20] for word in text[::-1]]]
                written = texts[: 4 * n] + texts[5 * n : 12 * n] + added + texts[12 * n :]
            np.save(source := WORK / "long.npy", np.concatenate(matrices))
            (text := WORK / "long.txt").write_text(" ".join(word for words in written for word in words))
            options = ("--plain", "--jobs", 1, *["--model", MODEL] * (name == NAME), "-o", out := WORK / "long.jsonl")
            usage = run(*WFST_ASR, "align", books_graph(name), text, source, *options, **QUIET)
            found = json.loads(out.read_text())
            said = sum(map(len, written)) - damaged * len(written[11 * (len(texts) // 20)])
            counts = {"said": said, "placed": len(found["words"]), "problems": len(found["problems"])}
            report(set=name, minutes=found["frames"] * shift / 60, damaged=damaged, **usage._asdict(), **counts)


def _centred(speech: Speech, key: str) -> np.ndarray:
    """Take off the speaker's mean, since the recording is of many speakers."""
    matrix, speaker = speech.inputs[key], speech.speakers.get(key)
    return (matrix - speaker.stats[0, :-1] / speaker.stats[0, -1]).astype(np.float32) if speaker else matrix


def tuning() -> None:
    """Tune on the tuning sets from the defaults and from a third of their weight, and score on the test sets."""
    for name in ("ctc-char", NAME):
        usual, dev, test = Graph.load(books_graph(name)), Speech.load(name, "tune"), Speech.load(name, "test")
        model = load_model(dev.model) if dev.model else None
        scores = {key: model.scores(x, dev.speakers[key]) for key, x in dev.inputs.items()} if model else dev.inputs
        for graph in (usual, usual.with_defaults(lm_weight=usual.defaults.lm_weight / 3)):
            tuned, seconds = clock(lambda: tune(graph, scores, dev.references, jobs=1))  # noqa: B023
            before, after = (test.wer(test.decode(Decoder(g, model=model))[0]) for g in (graph, tuned.graph))
            rates = {"tune_before": tuned.wer_before, "tune_after": tuned.wer_after}
            report(set=name, cpu_seconds=seconds, **rates, test_before=before, test_after=after, changes=tuned.changes)


BENCHMARKS = {"import": importing, "export": exporting, "align": aligning, "long": long, "tune": tuning}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[chosen]()
