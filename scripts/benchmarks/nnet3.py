"""nnet3 models beside Kaldi's programs: agreement, the cost of quantising, and speed from samples to scores.

Give Vosk folders. The speech is speech/test whatever their language, and `wer` is only for an English one.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.common import DATA, WORK, clock, report, run
from wfst_asr import Decoder, compile_graph
from wfst_asr.acoustic.base import drain
from wfst_asr.acoustic.dense_scorer import instruction_sets
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.nnet3.model import Nnet3Model
from wfst_asr.acoustic.options import format_options
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.evaluate.wer import align
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.audio import Audio
from wfst_asr.io.inputs import read_inputs
from wfst_asr.io.transcripts import read_transcripts

PERIOD = 10  # frames between the i-vectors that ivector-extract-online2 writes


def kaldi(*command, stdin=None):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return done.stdout


def kaldi_matrices(program, *arguments, features):
    """Run a program whose last arguments are archives, in and out. The utterances are named by their numbers."""
    with tempfile.TemporaryDirectory() as folder:
        with writing_archive(f"{folder}/in.ark") as write:
            for number, matrix in enumerate(features):
                write(str(number), matrix)
        kaldi(program, *arguments, f"ark:{folder}/in.ark", f"ark:{folder}/out.ark")
        return [np.array(utterance.load()) for utterance in read_inputs(f"{folder}/out.ark")]


def one_speaker(utterances):
    return f"ark:echo speaker {' '.join(map(str, range(len(utterances))))}|"


def kaldi_scores(mdl, subsampling, features, ivector):
    """Return what nnet3-compute gives for one utterance in one chunk, with one i-vector or none."""
    options = ["--use-priors", f"--frame-subsampling-factor={subsampling}", f"--frames-per-chunk={len(features)}"]
    if len(ivector):
        options.append(f"--ivectors=ark:echo 0 [ {' '.join(map(str, ivector))} ]|")
    return kaldi_matrices("nnet3-compute", *options, mdl, features=[features])[0]


def kaldi_online_scores(model, conf, wavs, pdfs):
    """Return some columns of the scores inside online2-wav-nnet3-latgen-faster, for one speaker's recordings.

    The graph is one state with a loop for each pdf, whose word is its column, so the lattice holds every score.
    """
    import pynini

    graph, pdf_of = pynini.Fst(), model.transitions.pdf.tolist()
    graph.set_start(graph.add_state()).set_final(0)
    for column, pdf in enumerate(pdfs):
        graph.add_arc(0, pynini.Arc(pdf_of.index(pdf, 1), column + 1, 0, 0))
    options = {"frame-subsampling-factor": model.subsampling, "acoustic-scale": 1, "chunk-length": 0.01}
    options |= {"beam": 1000, "lattice-beam": 1000, "phone-determinize": False, "max-mem": 2 * 10**9}
    with tempfile.TemporaryDirectory() as folder:
        graph.write(f"{folder}/HCLG.fst")
        Path(folder, "wav.scp").write_text("".join(f"{number} {wav}\n" for number, wav in enumerate(wavs)))
        inputs = model.folder.mdl, f"{folder}/HCLG.fst", one_speaker(wavs), f"scp:{folder}/wav.scp"
        program = "online2-wav-nnet3-latgen-faster", f"--config={conf}", *format_options(options).split()
        lattices = kaldi(*program, *inputs, "ark,t:-").decode().strip().split("\n\n")
    matrices = []
    for lattice in lattices:
        arcs = [fields for line in lattice.splitlines() if len(fields := line.split()) == 4]
        scores = np.full((len(arcs) // len(pdfs), len(pdfs)), np.nan, np.float32)
        for state, _, word, weight in arcs:
            scores[int(state), int(word) - 1] = -float(weight.split(",")[1])
        matrices.append(scores)
    return matrices


def our_scores(folder, features, ivector, **options):
    """Return a network's scores with one i-vector throughout, by giving it as more features."""
    model = Nnet3Model(folder, **options)
    model.scorer.extractor, model.scorer.dim = None, model.scorer.network.input_dim
    return model.scores(np.hstack([features, np.tile(ivector, (len(features), 1))]))


def our_ivectors(extractor, features, right_context, state=None):
    """Return the i-vectors that ivector-extract-online2 does, but for one within the last frames' context."""
    ends = range(1 + right_context, len(features) + 1, PERIOD)
    return extractor.ivectors(np.split(features, ends)[:-1], state)[:-1]


def recordings(part="test"):
    return [utterance.load().samples() for utterance in read_inputs(DATA / "speech" / part)]


def largest(ours, theirs):
    return float(max(abs(a - b[: len(a)]).max() for a, b in zip(ours, theirs, strict=True)))


def agreement(folder):
    exact, quantised = Nnet3Model(folder, quantize=False), Nnet3Model(folder)
    exact.front_end = quantised.front_end = FrontEnd("mfcc", exact.front_end.options | {"dither": 0})
    extractor, config = exact.scorer.extractor, exact.folder.ivectors
    # Kaldi learns of the end with its last 10 ms of samples, and we after them, so those must not complete a frame.
    speech = [(samples[: len(samples) // 160 * 160 - 120] * 32767).astype(np.int16) for samples in recordings()[::10]]
    features = [exact.raw_features(samples) for samples in speech]
    pdfs = np.random.default_rng(0).choice(exact.units.n_columns, 20, replace=False).tolist()
    with tempfile.TemporaryDirectory() as work:
        options = {**config.files, **config.options}
        Path(work, "ivector.conf").write_text("".join(f"--{name}={value}\n" for name, value in options.items()))
        exact.front_end.save(Path(work))
        conf = Path(work, "online.conf")
        conf.write_text(f"--mfcc-config={work}/mfcc.conf\n--ivector-extraction-config={work}/ivector.conf\n")
        errors = defaultdict(list)
        for samples, x in zip(speech, features, strict=True):
            program = "ivector-extract-online2", f"--config={work}/ivector.conf", one_speaker([x])
            ivectors = kaldi_matrices(*program, features=[x])
            errors["ivectors"].append(largest([our_ivectors(extractor, x, 3)], ivectors))
            nudged = np.nextafter(x, np.random.default_rng(0).choice(np.float32([-np.inf, np.inf]), x.shape))
            errors["kaldi_with_last_bits_changed"].append(
                largest(kaldi_matrices(*program, features=[nudged]), ivectors)
            )
            ours = our_scores(folder, x, ivectors[0][-1], quantize=False)
            errors["network"].append(largest([ours], [kaldi_scores(exact.folder.mdl, 3, x, ivectors[0][-1])]))
            soundfile.write(wav := f"{work}/a.wav", samples, exact.sample_rate)
            online = kaldi_online_scores(exact, conf, [wav], pdfs)
            errors["from_audio"].append(largest([exact.scores(samples)[:, pdfs]], online))
            errors["from_audio_quantised"].append(largest([quantised.scores(samples)[:, pdfs]], online))
    for stage, each in errors.items():
        report(model=folder.name, stage=stage, median_of_largest_errors=np.median(each), largest_error=max(each))


def wer(folder):
    for part in ("tune", "test"):
        references = read_transcripts(DATA / "speech" / part / "text")
        for name, quantize, by_speaker in (
            ("floats", False, False),
            ("quantised", True, False),
            ("speakers", True, True),
        ):
            model = Nnet3Model(folder, quantize)
            decoder, pairs = Decoder(compile_graph(model=model), model=model), []
            for utterance, speaker in with_speakers(model if by_speaker else None, read_inputs(DATA / "speech" / part)):
                words = decoder.decode(utterance.load(), speaker=speaker).text.upper().split()
                pairs += align(references[utterance.id], words)
            report(part=part, scores=name, wer=100 * sum(a != b for a, b in pairs) / sum(bool(a) for a, _ in pairs))


def speed(folder):
    speech = recordings()[::4]
    seconds = sum(map(len, speech)) / 16000

    def cost(work, inputs):
        return 1000 * min(clock(lambda: [sum(map(len, work(each))) for each in inputs])[1] for _ in range(3)) / seconds

    chunks = [np.split(samples, range(3200, len(samples), 3200)) for samples in speech]
    audio = [Audio.of(samples, 16000) for samples in speech]
    best = list(instruction_sets())[-1]
    for instructions, quantize in ((best, True), (best, False), ("avx2", True), ("portable", False)):
        if instructions in instruction_sets():
            model = Nnet3Model(folder, quantize, instructions)
            report(
                model=folder.name,
                instructions=instructions,
                quantised=quantize,
                front_end_ms_a_second=cost(model.front_end.blocks, audio),
                whole=cost(model.blocks, audio),
                streamed=cost(lambda each, model=model: drain(model.stream(), each), chunks),
            )


def start(folder):
    script = "import sys; from wfst_asr.acoustic.model import *; load_model(sys.argv[1]).scores(np.zeros(16000))"
    with tempfile.TemporaryDirectory() as cache:
        python = "env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={WORK}/bytecode", sys.executable
        run(*python, "-c", "import wfst_asr.acoustic.model, wfst_asr.acoustic.nnet3.scorer, filelock")  # as pip would
        command = "env", f"WFST_ASR_CACHE={cache}", *python, "-c", script, folder
        first, *later = (run(*command).wall_seconds for _ in range(4))
    report(model=folder.name, first_seconds=first, later_seconds=min(later))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, wer, speed, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folders", nargs="+", type=Path)
    arguments = parser.parse_args()
    for each in arguments.folders:
        parts[arguments.part](each)
