"""Writes tests/recover/samples by the steps of Kaldi's two mkgraph scripts. It needs Kaldi's programs and ngramread."""

import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from vosk_support import LEXICON, PHONES, SAMPLES, large_ngram, marked, small_ngram, true_model

from wfst_asr.io.kaldi_writer import writing_object
from wfst_asr.lm.arpa import write_arpa

POSITIONS = {"B": "begin", "E": "end", "I": "internal", "S": "singleton", "L": "nonword"}
SIGNS = ["#0", "#1", "#2"]
WORDS = ["<eps>", *LEXICON, "#0", "<s>", "</s>"]
GRAMMAR = "0 1 ab ab\n0 1 cad cad 1\n1 2 bad bad\n1 2 #0 <eps>\n2 3 d d\n2 3 <eps> <eps>\n3\n"

STEPS = r"""
export LD_LIBRARY_PATH=$(dirname "$(command -v fstconvert)")/../lib/fst  # where OpenFst finds its other types
compiled() { fstcompile --isymbols=$1 --osymbols=words.txt $2; }
contexts() { fstcomposecontext --context-size=$WIDTH --central-position=1 --read-disambig-syms=signs.int ilabels; }
by_output() { fstarcsort --sort_type=olabel; }
hmms() { make-h-transducer --disambig-syms-out=disambig_tid.int ilabels tree final.mdl | by_output; }
loops() { add-self-loops --self-loop-scale=$SCALE --reorder=true "$@" final.mdl; }
plain() { fstrelabel --relabel_ipairs=relabel | fstarcsort | fstconvert --fst_type=const; }

compiled phones.txt L.txt | by_output > L.fst
arpa2fst --disambig-symbol='#0' --read-symbol-table=words.txt small.arpa G.fst
fsttablecompose L.fst G.fst | fstdeterminizestar --use-log=true | fstminimizeencoded | fstpushspecial |
    contexts | fstarcsort > CLG.fst
hmms | fsttablecompose - CLG.fst | fstdeterminizestar --use-log=true > HCLGa.fst
fstrmsymbols disambig_tid.int HCLGa.fst | fstrmepslocal | fstminimizeencoded | loops |
    fstconvert --fst_type=const > HCLG.fst

# With a right context, a word may be known only after any number of back-off symbols, which has no deterministic form.
if [ $WIDTH = 3 ]; then grep -v '#0' L.txt | compiled phones.txt - > L.fst; fi
fstdeterminizestar L.fst | fstarcsort | contexts | fstarcsort > CL.fst
hmms | fstcompose - CL.fst | fstdeterminizestar > HCLa.fst
loops --disambig-syms=disambig_tid.int < HCLa.fst | by_output |
    fstconvert --fst_type=olabel_lookahead --save_relabel_opairs=relabel > HCLr.fst
plain < G.fst > Gr.plain.fst
compiled words.txt grammar.txt | plain > Gr.grammar.fst
awk 'NR == FNR {new[$1] = $2; next} {print $1, ($2 in new ? new[$2] : $2 ? 1000 + $2 : 0)}' relabel words.txt > new.txt
ngramread --OOV_symbol='[unk]' --symbols=new.txt --ARPA small.arpa | fstarcsort |
    fstconvert --fst_type=ngram > Gr.ngram.fst

awk 'NR == FNR {id[$1] = $2; next} /^-/ {for (i = 2; i <= NF; i++) if ($i in id) $i = id[$i]} 1' words.txt large.arpa |
    arpa-to-const-arpa --bos-symbol=$BOS --eos-symbol=$((BOS + 1)) - G.carpa
"""
KEPT = {
    "biphone": ["HCLG.fst", "HCLr.fst", "Gr.ngram.fst", "Gr.plain.fst", "Gr.grammar.fst", "G.carpa"],
    "triphone": ["HCLG.fst", "HCLr.fst", "Gr.ngram.fst"],
}


def lexicon_arcs() -> Iterator[str]:
    """Yield L as Kaldi's make_lexicon_fst.py lays it out: 1 is between words, and 2 is before a silence."""
    half, state = math.log(2), 2
    yield from (f"0 1 <eps> <eps> {half}", f"0 2 <eps> <eps> {half}", "2 1 SIL <eps>", "1 1 #0 #0", "1")
    for word, variants in LEXICON.items():
        for probability, said in variants:
            *first, last = marked(said) + {"ab": ["#1"], "abe": ["#2"]}.get(word, [])
            source, label, cost = 1, word, -math.log(probability)
            for phone in first:
                yield f"{source} {(state := state + 1)} {phone} {label} {cost}"
                source, label, cost = state, "<eps>", 0
            yield from (f"{source} {target} {last} {label} {cost + half}" for target in (1, 2))


def make(name: str, folder: Path) -> None:
    model, phones = true_model(name), ["<eps>", *PHONES, *SIGNS]
    model.tree.save(folder / "tree")
    with writing_object(folder / "final.mdl", True) as writer:
        model.transitions.write(writer)
    write_arpa(small_ngram(), folder / "small.arpa")
    write_arpa(large_ngram(), folder / "large.arpa")
    for file, lines in {
        "phones.txt": (f"{phone} {number}" for number, phone in enumerate(phones)),
        "words.txt": (f"{word} {number}" for number, word in enumerate(WORDS)),
        "word_boundary.int": (f"{number} {POSITIONS[phone[-1]]}" for number, phone in enumerate(PHONES, 1)),
        "signs.int": (str(phones.index(sign)) for sign in SIGNS),
        "L.txt": lexicon_arcs(),
        "grammar.txt": GRAMMAR.splitlines(),
    }.items():
        (folder / file).write_text("".join(f"{line}\n" for line in lines))
    settings = (
        f"WIDTH={model.tree.width} SCALE={1 if model.transitions.topology.is_chain else 0.1} BOS={WORDS.index('<s>')}"
    )
    subprocess.run(["bash", "-euo", "pipefail", "-c", settings + STEPS], cwd=folder, check=True)
    (SAMPLES / name).mkdir(parents=True, exist_ok=True)
    for file in ("final.mdl", "words.txt", "word_boundary.int", *KEPT[name]):
        shutil.copy(folder / file, SAMPLES / name)


if __name__ == "__main__":
    for name in KEPT:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch))
