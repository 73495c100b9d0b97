"""Has Kaldi make small random nnet3 models, and saves what it computes with them, for tests/acoustic/test_nnet3.py."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from benchmarks.nnet3 import kaldi, kaldi_matrices, kaldi_online_scores, kaldi_scores, one_speaker

from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.nnet3.model import Nnet3Model
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.audio import Audio

SAMPLES = Path(__file__).parents[1] / "tests/acoustic/nnet3_samples"
DIM, IVECTOR_DIM, N_PDFS, RATE = 8, 4, 6, 8000
IVECTOR = "ReplaceIndex(ivector, t, 0)"
AFFINE = "NaturalGradientAffine"
RANDOM = "param-stddev=0.6 bias-stddev=0.3"

STATE = "<State> {0} <PdfClass> {0} <Transition> {1} 0.5 <Transition> {2} 0.5 </State>"
TOPOLOGIES = {
    "chain": "<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 </State> "
    "<State> 1 </State>",
    "earlier chain": f"{STATE.format(0, 1, 2)} {STATE.format(1, 1, 2)} <State> 2 </State>",
    "cross-entropy": f"{STATE.format(0, 0, 1)} {STATE.format(1, 1, 2)} <State> 2 </State>",
}


class Config:
    """The lines that nnet3-init reads. A node's input is by default the node before it."""

    def __init__(self, ivectors=False):
        self.lines, self.last = [f"input-node name=input dim={DIM}"], "input"
        self.lines += [f"input-node name=ivector dim={IVECTOR_DIM}"] * ivectors

    def add(self, kind, options, source=None, name=None):
        name = name or f"n{len(self.lines)}"
        self.lines.append(f"component name={name} type={kind}Component {options}")
        self.lines.append(f"component-node name={name} component={name} input={source or self.last}")
        self.last = name
        return name

    def affine(self, inputs, outputs, source=None, name=None):
        return self.add(AFFINE, f"input-dim={inputs} output-dim={outputs} {RANDOM}", source, name)

    def relu_batch_norm(self, dim, block=None):
        self.add("RectifiedLinear", f"dim={dim}")
        return self.add("BatchNorm", f"dim={dim} block-dim={block or dim} test-mode=true epsilon=0.5 target-rms=0.7")

    def columns(self, name, source, start, dim):
        self.lines.append(f"dim-range-node name={name} input-node={source} dim-offset={start} dim={dim}")
        return name

    def product(self, dim, first, second):
        return self.add("ElementwiseProduct", f"input-dim={2 * dim} output-dim={dim}", f"Append({first}, {second})")

    def text(self):
        return "\n".join([*self.lines, f"output-node name=output input={self.last}", ""])


def tdnnf(_):
    c = Config(ivectors=True)
    c.add("FixedAffine", f"input-dim={DIM} output-dim={DIM}")
    c.add("GeneralDropout", f"dim={DIM} dropout-proportion=0.5 specaugment-max-proportion=0.3")
    x = c.add("SpecAugmentTimeMask", f"dim={DIM} zeroed-proportion=0.2")
    delta = f"Sum(Offset(Scale(-1, {c.columns('copy', x, 0, DIM)}), -1), Offset({x}, 1))"
    c.add("NoOp", f"dim={2 * DIM}", f"Append({x}, {delta})")
    c.affine(2 * DIM + IVECTOR_DIM, 35, f"Append(Scale(0.1, {c.last}), ReplaceIndex(Scale(0.4, ivector), t, 0))")
    x = c.relu_batch_norm(35)
    for before, after in (("-1,0", "0,1"), ("0", "0"), ("-3,0", "0,3"), ("-3,0", "0,3")):
        c.add("Tdnn", f"input-dim=35 output-dim=5 use-bias=false time-offsets={before}")
        c.add("Tdnn", f"input-dim=5 output-dim=35 time-offsets={after}")
        c.relu_batch_norm(35)
        c.add("GeneralDropout", "dim=35 dropout-proportion=0.2 continuous=true")
        x = c.add("NoOp", "dim=35", f"Sum(Scale(0.66, {x}), {c.last})")
    c.add("Linear", "input-dim=35 output-dim=7")
    c.affine(7, N_PDFS)
    return c


def tdnn(work):
    c = Config()
    (work / "vector").write_text("[ 0.5 -1 2 1 0.1 3 ]")
    c.add(
        "Affine",
        f"input-dim={3 * DIM + 2} output-dim=24",
        "Append(Offset(input, -4), input, Offset(input, 1), Const(0.5, 2))",
    )
    c.add("Pnorm", "input-dim=24 output-dim=12")
    c.add("Normalize", "dim=12 target-rms=0.5")
    c.affine(24, 12, f"Append(Offset({c.last}, -1), Offset({c.last}, 2))")
    c.add("RectifiedLinear", "dim=12")
    c.add("Normalize", "dim=12 block-dim=4")
    c.add("Dropout", "dim=12 dropout-proportion=0.3")
    c.add("PerElementOffset", "dim=12 block-dim=4 param-stddev=1")
    c.add("PerElementScale", "dim=12 param-stddev=1")
    c.add("ScaleAndOffset", "dim=12 block-dim=6")
    c.affine(12, N_PDFS)
    c.add("FixedScale", f"scales={work}/vector")
    c.add("FixedBias", f"bias={work}/vector")
    c.add("LogSoftmax", f"dim={N_PDFS}")
    return c


def cnn(_):
    c = Config(ivectors=True)
    c.add("Linear", f"input-dim={IVECTOR_DIM} output-dim={2 * DIM}", IVECTOR)
    columns = [column for height in range(DIM) for column in (height, DIM + 2 * height, DIM + 2 * height + 1)]
    c.add("Permute", f"column-map={','.join(map(str, columns))}", f"Append(input, {c.last})")
    for filters, height, out, stride, times in ((3, 8, 5, 1, "-1,0,1"), (5, 8, 34, 2, "-1,0,1"), (34, 4, 2, 1, "-3,0")):
        shape = f"num-filters-in={filters} height-in={height} num-filters-out={out} height-out={height // stride}"
        offsets = f"height-subsample-out={stride} height-offsets=-1,0,1 time-offsets={times}"
        c.add("TimeHeightConvolution", f"{shape} {offsets} param-stddev=0.3 bias-stddev=0.3")
        c.relu_batch_norm(out * height // stride, out)
    c.affine(8, N_PDFS)
    return c


def fast_lstm(_):
    """Two layers like xconfig's fast-lstmp-layer, with dropout and a decay time."""
    c = Config(ivectors=True)
    c.affine(2 * DIM + IVECTOR_DIM, 9, f"Append(Offset(input, -2), Offset(input, 2), {IVECTOR})")
    for name, delay in (("a", 3), ("b", 6)):
        x = c.add("RectifiedLinear", "dim=9")
        gates = c.affine(21, 20, f"Append({x}, Offset({x}, 3), IfDefined(Offset({name}.r, -{delay})))")
        mask = c.add("DropoutMask", "output-dim=3 dropout-proportion=0.2", f"{name}.mask", f"{name}.mask")
        parts = f"Append({gates}, IfDefined(Offset({name}.c, -{delay})), {mask})"
        both = c.add("LstmNonlinearity", "cell-dim=5 use-dropout=true", parts)
        cell, output = c.columns(f"{name}.cell", both, 0, 5), c.affine(5, 9, c.columns(f"{name}.m", both, 5, 5))
        state = f"Append({cell}, {c.columns(f'{name}.projection', output, 0, 3)})"
        c.add("BackpropTruncation", "dim=8 scale=0.85", state, f"{name}.state")
        c.columns(f"{name}.c", c.last, 0, 5)
        c.columns(f"{name}.r", c.last, 5, 3)
        c.last = output
    c.affine(9, N_PDFS, f"Offset({c.last}, 5)")  # a label delay
    return c


def lstm(_):
    """xconfig's lstmp-layer, whose gates are components of their own."""
    c = Config()
    x = c.affine(2 * DIM, 7, "Append(Offset(input, -1), Offset(input, 1))")
    before, cell = f"Append({x}, IfDefined(Offset(r, -1)))", "IfDefined(Offset(c, -1))"

    def gate(peephole):
        seen = c.add("NaturalGradientPerElementScale", "dim=5 param-stddev=1", peephole)
        return c.add("Sigmoid", "dim=5", f"Sum({c.affine(10, 5, before)}, {seen})")

    kept, added = (
        c.product(5, gate(cell), cell),
        c.product(5, gate(cell), c.add("Tanh", "dim=5", c.affine(10, 5, before))),
    )
    c.add("ClipGradient", "dim=5", f"Sum({kept}, {added})", "c")
    output = c.affine(5, 6, c.product(5, gate("c"), c.add("Tanh", "dim=5", "c")))
    c.add("BackpropTruncation", "dim=3", c.columns("projection", output, 0, 3), "r")
    c.affine(6, N_PDFS, output)
    c.add("LogSoftmax", f"dim={N_PDFS}")
    return c


def gru(_):
    """A projected GRU, and one with an output gate."""
    c = Config()
    x, s = c.affine(2 * DIM, 7, "Append(Offset(input, -2), input)"), "IfDefined(Offset(s, -3))"
    update, reset = (c.add("Sigmoid", f"dim={dim}", c.affine(10, dim, f"Append({x}, {s})")) for dim in (5, 3))
    parts = f"Append({update}, {reset}, {c.affine(7, 5, x)}, IfDefined(Offset(c, -3)), {s})"
    x = c.affine(5, 7, c.columns("c", c.add("GruNonlinearity", "cell-dim=5 recurrent-dim=3", parts), 5, 5))
    c.columns("s", x, 0, 3)
    update = c.add("Sigmoid", "dim=4", c.affine(7, 4, x))
    parts = f"Append({update}, {c.affine(7, 4, x)}, IfDefined(Offset(d, -3)))"
    c.affine(4, N_PDFS, c.columns("d", c.add("OutputGruNonlinearity", "cell-dim=4", parts), 4, 4))
    return c


NETWORKS = {tdnnf: "chain", tdnn: "cross-entropy", cnn: "earlier chain", fast_lstm: "chain", lstm: "cross-entropy"}
NETWORKS |= {gru: "chain"}


def make_model(folder, work, network, topology):
    folder.mkdir(parents=True)
    entry = f"<TopologyEntry> <ForPhones> 1 2 3 </ForPhones> {TOPOLOGIES[topology]} </TopologyEntry>"
    (work / "topo").write_text(f"<Topology> {entry} </Topology>")
    (work / "config").write_text(network(work).text())
    kaldi("gmm-init-mono", work / "topo", 1, work / "mono.mdl", folder / "tree")
    kaldi("nnet3-init", work / "config", work / "raw")
    kaldi("nnet3-am-init", work / "mono.mdl", work / "raw", mdl := folder / "final.mdl")
    (folder / "phones.txt").write_text("<eps> 0\nSIL 1\na 2\nb 3\n")
    if topology == "cross-entropy":
        kaldi("nnet3-am-adjust-priors", mdl, "-", mdl, stdin=b"[ 50 3 10 20 7 100 ]")
    else:
        (folder / "frame_subsampling_factor").write_text("3\n")
    return mdl


def make_extractor(folder, work, features):
    """Train as steps/online/nnet2/train_ivector_extractor.sh does, but with a random transform."""
    folder.mkdir()
    with writing_archive(raw := f"ark:{work}/raw.ark") as write:
        write("all", np.concatenate(features))
    kaldi("compute-cmvn-stats", "--binary=false", raw, folder / "global_cmvn.stats")
    rows = np.random.default_rng(0).normal(0, 0.05, (5, 4 * DIM + 1)).round(3)
    (folder / "final.mat").write_text("[\n" + "\n".join(" ".join(map(str, row)) for row in rows) + " ]\n")
    normalised = f"apply-cmvn-online {folder}/global_cmvn.stats {raw} ark:-"
    spliced = f"{normalised} | splice-feats --left-context=2 --right-context=1 ark:- ark:-"
    feats = f"ark:{spliced} | transform-feats {folder}/final.mat ark:- ark:- |"
    kaldi("gmm-global-init-from-feats", "--num-gauss=19", "--num-iters=5", feats, folder / "final.dubm")
    start = f"gmm-global-to-fgmm {folder}/final.dubm -|"
    kaldi("ivector-extractor-init", f"--ivector-dim={IVECTOR_DIM}", "--use-weights=false", start, folder / "final.ie")


def make_online(work):
    """Lay a model out as prepare_online_decoding.sh does, with windows short enough for the tests to fill."""
    folder, rng = SAMPLES / "online", np.random.default_rng(0)
    shutil.copytree(SAMPLES / "tdnnf", folder)
    (folder / "conf").mkdir()
    windows = "--cmn-window=60\n--speaker-frames=40\n--global-frames=15\n"
    files = {"lda-matrix": "final.mat", "diag-ubm": "final.dubm", "ivector-extractor": "final.ie"}
    stats = f"--global-cmvn-stats={folder}/ivector_extractor/global_cmvn.stats\n"
    confs = {
        "mfcc.conf": f"--sample-frequency={RATE}\n--dither=0\n--use-energy=false\n--num-ceps={DIM}\n",
        "splice.conf": "--left-context=2\n--right-context=1\n",
        "online_cmvn.conf": windows,
        "input_cmvn.conf": f"{windows}--norm-vars=true\n",
        "ivector_extractor.conf": "".join(f"--{o}={folder}/ivector_extractor/{name}\n" for o, name in files.items())
        + f"{stats}--splice-config={folder}/conf/splice.conf\n--cmvn-config={folder}/conf/online_cmvn.conf\n"
        + "--num-gselect=3\n--max-count=8\n--max-remembered-frames=90\n",
        "online.conf": f"--feature-type=mfcc\n--mfcc-config={folder}/conf/mfcc.conf\n"
        f"--ivector-extraction-config={folder}/conf/ivector_extractor.conf\n"
        f"--cmvn-config={folder}/conf/input_cmvn.conf\n{stats}--endpoint.silence-phones=1\n",
    }
    for name, text in confs.items():
        (folder / "conf" / name).write_text(text)

    wavs, expected = [work / f"{number}.wav" for number in range(3)], {}
    for number, frames in enumerate((151, 71, 101)):  # Kaldi's i-vector program then uses every frame
        pitch = rng.uniform(0.1, 2.5, 100).repeat(400)[: 120 + 80 * frames]
        samples = (3000 * np.sin(pitch.cumsum()) + rng.normal(0, 500, len(pitch))).astype(np.int16)
        soundfile.write(wavs[number], samples, RATE)
        expected[f"samples{number}"] = samples
    model = Nnet3Model(SAMPLES / "tdnnf")
    features = [FrontEnd.load(folder / "conf/mfcc.conf").features(Audio.open(wav)) for wav in wavs]
    make_extractor(folder / "ivector_extractor", work, features)
    program = "ivector-extract-online2", f"--config={folder}/conf/ivector_extractor.conf"
    results = {
        "ivectors": kaldi_matrices(*program, one_speaker(wavs), features=features),
        "normalised_ivectors": kaldi_matrices(
            *program, "--online-cmvn-iextractor", one_speaker(wavs), features=features
        ),
        "scores": kaldi_online_scores(model, folder / "conf/online.conf", wavs, range(N_PDFS)),
    }
    expected |= {f"{name}{number}": matrix for name, each in results.items() for number, matrix in enumerate(each)}
    np.savez(folder / "expected.npz", **expected)
    kaldi("ivector-extractor-copy", "--binary=false", folder / "ivector_extractor/final.ie", folder / "text.ie")
    for name, text in confs.items():  # a folder is seldom where it was made
        (folder / "conf" / name).write_text(text.replace(str(folder), "/recipe/exp/chain/tdnn_online"))


def main(work):
    shutil.rmtree(SAMPLES, ignore_errors=True)
    rng = np.random.default_rng(0)
    for network, topology in NETWORKS.items():
        mdl = make_model(folder := SAMPLES / network.__name__, work, network, topology)
        kaldi("nnet3-am-copy", "--binary=false", mdl, folder / "text.mdl")
        features = rng.normal(size=(149, DIM)).astype(np.float32)
        ivector = rng.normal(size=IVECTOR_DIM * (b"name=ivector" in mdl.read_bytes())).astype(np.float32)
        scores = kaldi_scores(mdl, 1 if topology == "cross-entropy" else 3, features, ivector)
        np.savez(folder / "expected.npz", features=features, ivector=ivector, scores=scores)
    make_online(work)
    (SAMPLES / "online/text.mdl").unlink()


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
