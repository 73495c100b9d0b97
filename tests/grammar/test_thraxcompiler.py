"""Our Thrax against the real one."""

import random
import re
import shutil

import pynini
import pytest

from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.grammar.thrax.load import Exports


def canonical(fst):
    return fst.copy().rmepsilon().optimize(compute_props=True)


def same_paths(ours, theirs):
    """Prove it, where the two align input with output alike."""
    encoder = pynini.EncodeMapper("standard", encode_labels=True)
    pair = [canonical(fst).encode(encoder) for fst in (ours, theirs)]
    deterministic = all(fst.properties(pynini.I_DETERMINISTIC, True) == pynini.I_DETERMINISTIC for fst in pair)
    return deterministic and pynini.equivalent(*pair, delta=0.01)


def same_pairs(ours, theirs):
    """Equivalence of transducers is undecidable, so draw string pairs from each and compare their costs."""
    for source in (ours, theirs):
        if not pynini.connect(source).num_states():
            return not pynini.connect(pynini.union(ours, theirs)).num_states()
        for seed in range(1, 101):
            path = pynini.arcmap(pynini.randgen(pynini.connect(source), seed=seed), map_type="rmweight")
            said, written = (pynini.project(path, side).rmepsilon() for side in ("input", "output"))
            readings = [said @ fst @ written for fst in (ours, theirs)]
            if not all(reading.num_states() for reading in readings):
                return False
            first, second = (float(pynini.shortestdistance(r, reverse=True)[r.start()]) for r in readings)
            if abs(first - second) > 0.02:
                return False
    return True


def differences(path):
    ours, theirs = Exports.of(path, whole=True).machines, Exports.of_archive(path.with_suffix(".far")).machines
    assert set(ours) == set(theirs)
    pairs = {name: (ours[name].fst, theirs[name].fst) for name in ours}
    return [name for name, pair in pairs.items() if not (same_paths(*pair) or same_pairs(*pair))]


def build(thraxcompiler, path):
    for imported in re.findall(r"^import '(.+?)'", path.read_text("utf-8"), re.M):
        if not (path.parent / imported).with_suffix(".far").exists():
            assert build(thraxcompiler, path.parent / imported)
    return thraxcompiler(path)


@pytest.fixture(scope="module")
def examples(thraxcompiler, tmp_path_factory):
    return shutil.copytree(thraxcompiler.examples, tmp_path_factory.mktemp("thrax") / "examples")


def test_the_comparison_tells_different_rules_apart():
    rule = pynini.cross("ab", "c").star
    for other in (pynini.cross("ab", "d").star, pynini.cross("ab", "c").plus, rule + pynini.accep("", 0.1)):
        assert not same_paths(rule, other)
        assert not same_pairs(rule, other)


@pytest.mark.parametrize(
    "name",
    ["byte", "numbers", "example", "replace", "tokenizer", "paradigms_and_features", "pdt", "mpdt", "bytestringcopy"],
)
def test_example_grammars_export_equivalent_rules(thraxcompiler, examples, name):
    assert build(thraxcompiler, examples / f"{name}.grm")
    assert differences(examples / f"{name}.grm") == []


def test_the_example_with_a_false_assertion_fails_in_both(thraxcompiler, examples):
    assert not build(thraxcompiler, examples / "assert.grm")
    with pytest.raises(FormatError, match="AssertEqual found 'burger', not 'veggieburger'"):
        Exports.of(examples / "assert.grm")


@pytest.mark.parametrize(("name", "rule"), [("pdt", "PDT"), ("pdt", "PDT2"), ("mpdt", "REDUPLICATOR")])
def test_example_pushdown_rules_are_refused_by_name(examples, loaded, name, rule):
    with pytest.raises(UnsupportedError, match=f"rule {rule} is a pushdown rule"):
        loaded(examples / f"{name}.grm", rule)


def test_our_grammars_mean_the_same_to_thraxcompiler(thraxcompiler, root, tmp_path, loaded):
    folder = shutil.copytree(root / "grammars", tmp_path / "grammars")
    for path in sorted(folder.glob("*.grm")):
        assert build(thraxcompiler, path), path
        assert differences(path) == []
    sentence = "set the kitchen lights to forty percent"
    assert loaded(folder / "home.far")(sentence) == loaded(folder / "home.grm")(sentence)
    assert loaded(folder / "home.far")(sentence).tags["percent"] == "40"


def test_archives_with_saved_symbols_load(thraxcompiler, tmp_path, loaded):
    (tmp_path / "words.txt").write_text("<eps> 0\nhello 1\nworld 2\n")
    (tmp_path / "g.grm").write_text(
        'words = SymbolTable[\'words.txt\']; export WORDS = "hello world".words; export BYTES = "café [noise]";'
    )
    assert thraxcompiler(tmp_path / "g.grm", "--save_symbols")
    assert "hello world" in loaded(tmp_path / "g.far", "WORDS")
    assert "café [noise]" in loaded(tmp_path / "g.far", "BYTES")


def test_files_and_escapes_are_read_alike(thraxcompiler, tmp_path):
    (tmp_path / "list.tsv").write_text("a b\tc\t0.5\n\n# note\nd \nx\\#y # note\né\t[name]\n q\t\\[r\\]\nz\t\t2\ne\t\n")
    (tmp_path / "symbols.txt").write_text("<eps>\t0\nup\t5\ndown\t7\n")
    (tmp_path / "moves.tsv").write_text("up down\tdown\n")
    pynini.cross("a", "bc").write(str(tmp_path / "one.fst"))
    (tmp_path / "g.grm").write_text(
        r"""
        table = SymbolTable['symbols.txt'];
        export A = StringFile['list.tsv'];
        export B = StringFile['list.tsv', utf8];
        export C = StringFile['list.tsv', byte, utf8];
        export D = StringFile['moves.tsv', table, table] | "up up".table | "down".SymbolTable['symbols.txt'];
        export E = StringFile['moves.tsv', table];
        export F = "\"\'\\\n\t\q\[ # [32][0x41][0101][a][ab cd]é".utf8 "é".byte;
        export G = LoadFst['one.fst'];
        export H = Replace["[root][x1][y1]", "[x1] [y1]" <1>, "a" : "b", "c"* "[x1]"];
        export I = "a"{0} "b"{2} "c"{1,3} "d"{0,0};
        export J = Minimize[Determinize[RmEpsilon["ab" | ("ac" <2>)]]] < -1.5 >;
        export K = AssertEqual["a" @ ("a" : "b"), "b"] AssertEmpty["a" : ""] | AssertNull["a" @ "b"];
        """
    )
    assert thraxcompiler(tmp_path / "g.grm")
    assert differences(tmp_path / "g.grm") == []


def expression(rng, depth, plain=False):
    """Return random Thrax with few parentheses, so that precedence matters; if `plain`, an unweighted acceptor."""
    if depth == 0:
        return rng.choice(['"a"', '"b"', '"ab"', '"c"', '""', '"[gen]"', '("x" | "y")', "sigma"])
    a, b = (expression(rng, rng.randrange(depth), plain) for _ in "ab")
    p, q = (expression(rng, rng.randrange(depth), True) for _ in "pq")
    forms = [f"{a} {b}", f"{a} | {b}", f"({a})*", f"({a})+ {b}", f"({a})?", f"({a}){{1,2}}", f"({p} - {q})"]
    forms += [
        f"Reverse[{a}]",
        f"Optimize[{a} @ sigma* @ {b}]",
        f"Project[RmWeight[{expression(rng, depth - 1)}], 'output']",
    ]
    if not plain:
        direction, mode = rng.choice(["ltr", "rtl", "sim"]), rng.choice(["obl", "opt"])
        forms += [f"({p} : {q})", f"({a} : {b} <{rng.randrange(9) / 4}>)", f"({a} {b} <1.5>)", f"{a} @ {b} | {p}"]
        forms += [f"Invert[{a}]", f"Twice[{a}]", f"LenientlyCompose[{p} : {q}, Optimize[{p}], Optimize[sigma*]]"]
        forms += [f"""CDRewrite["a" | "bc" : "c", {p}, {q} | "[EOS]", sigma*, '{direction}', '{mode}']"""]
    return rng.choice(forms)


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_mean_the_same(thraxcompiler, tmp_path, seed):
    rng = random.Random(seed)
    rules = [f"export R{i} = {expression(rng, 3)};" for i in range(60)]
    path = tmp_path / "g.grm"
    path.write_text(
        "\n".join(
            ['sigma = "a" | "b" | "c" | "x" | "y" | "z" | "[gen]";', "func Twice[x] { y = x; return x y; }", *rules]
        )
    )
    assert thraxcompiler(path)
    assert [rules[int(name[1:])] for name in differences(path)] == []
