import math
import warnings

import pynini
import pytest

from wfst_asr.errors import FormatError, InputWarning, UnsupportedError
from wfst_asr.grammar.load import check_grammar


@pytest.fixture
def thrax(load):
    return lambda text, *rule, **options: load("g.grm", text, *rule, **options)


def test_the_input_side_is_said_and_the_output_side_written(thrax):
    grammar = thrax('export N = ("twenty " : "2") ("three" : "3");')
    assert grammar.grammar.words == ["three", "twenty"]
    assert grammar("twenty three") == ("23", "N", {})


def test_invert_is_for_rules_from_written_to_spoken(thrax):
    assert thrax('export N = "23" : "twenty three";', invert=True)("twenty three").written == "23"


def test_spare_spaces_do_not_matter(thrax):
    grammar = thrax('export A = " go " " "* "\\tleft  " ("" | " now");')
    assert "go left" in grammar
    assert grammar("go left now").written == "go left now"


def test_phrases_do_not_mix(thrax):
    grammar = thrax('export A = "how are you" | "i am fine";')
    assert "how are you" in grammar
    assert not any(sentence in grammar for sentence in ("how fine", "how are", "i am you", ""))


def test_a_loop_does_not_leak_into_its_siblings(thrax):
    grammar = thrax('export A = "one "+ | "stop ";')
    assert "one one" in grammar
    assert "one stop" not in grammar
    assert "stop one" not in grammar


def test_epsilon_cycles_are_removed(thrax):
    grammar = thrax('export A = ("a "? ("" : "x ")*)* "b";')
    assert grammar.grammar.acceptor.properties(pynini.NO_EPSILONS, True) == pynini.NO_EPSILONS
    assert grammar("a a b").written == "a a b"


def test_weights_choose_the_reading_and_stay_in_the_acceptor(thrax):
    grammar = thrax('export A = ("one" : "1" <3>) | ("one" : "I" <2.5>) | ("two" <-1>) | ("never" <Infinity>);')
    assert grammar("one").written == "I"
    assert (grammar.cost("one"), grammar.cost("two"), grammar.cost("never")) == (2.5, -1, math.inf)


@pytest.mark.parametrize("mode", ["byte", "utf8"])
def test_words_of_any_script_stay_intact(thrax, mode):
    grammar = thrax(f'export A = "một 停止 \\[noise\\] [laugh] café 5°".{mode};')
    assert grammar("một 停止 [noise] [laugh] café 5°").written == "một 停止 [noise] [laugh] café 5°"


def test_decomposed_accents_give_composed_words_but_rules_can_tell_them_apart(thrax):
    assert thrax('export A = "cafe\u0301";')("café").written == "café"
    with pytest.raises(FormatError, match="matches nothing"):
        thrax('export A = "cafe\u0301" @ "café";')


def test_symbol_table_strings_are_words(thrax, tmp_path):
    (tmp_path / "s.txt").write_text("<eps> 0\ntwenty 65\nthree 32\n")
    assert thrax("""s = SymbolTable['s.txt']; export A = "twenty three".s : "23";""")("twenty three").written == "23"


def test_tags_nest_repeat_and_hide(thrax):
    grammar = thrax("""
        import 'words.grm' as w;
        topping = w.Tag["topping", "ham " | "egg "];
        export A = w.Set["intent", "order"] w.Drop["please "] w.Tag["all", topping ("and " topping)*];
    """)
    tags = {"intent": "order", "topping": ["ham", "egg", "ham"], "all": "ham and egg and ham"}
    assert grammar("please ham and egg and ham") == ("ham and egg and ham", "A", tags)


def test_the_rule_is_the_only_export_or_root_or_named(thrax):
    assert thrax('export A = "a"; export ROOT = A | "b";')("a").rule == "ROOT"
    both = thrax('export A = "a"; export B = "b";', "A,B")
    assert (both("a").rule, both("b").rule) == ("A", "B")
    with pytest.raises(FormatError, match="choose with --rule from A, B"):
        thrax('export A = "a"; export B = "b";')
    with pytest.raises(FormatError, match=r"no rule 'numbr' \(is it 'NUMBER'\?\)"):
        thrax('export NUMBER = "a";', "numbr")


def test_imports_are_found_from_the_top_of_a_project(loaded, tmp_path):
    (tmp_path / "en").mkdir()
    (tmp_path / "util").mkdir()
    (tmp_path / "util" / "u.grm").write_text('export S = " "; func Pad[x] { return x S; }')
    (tmp_path / "en" / "list.tsv").write_text("uno\t1\n")
    (tmp_path / "en" / "g.grm").write_text(
        "import 'util/u.grm' as u; export A = u.Pad[StringFile['en/list.tsv']] LoadFstFromFar['util/u.far', 'S'] \"x\";"
    )
    assert loaded(tmp_path / "en" / "g.grm")("uno x").written == "1 x"


def test_an_import_is_not_taken_from_a_folder_above_the_project(loaded, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (project / "en" / "home").mkdir(parents=True)
    (main := project / "en" / "home" / "g.grm").write_text("import 'u.grm' as u; export A = u.S;")
    for folder in (tmp_path, project / "en"):
        (folder / "u.grm").write_text('export S = "stray";')
    with pytest.raises(FormatError, match=r"there is no u\.grm"):
        loaded(main)
    (project / "u.grm").write_text('export S = "own";')
    monkeypatch.chdir(project)
    assert "own" in loaded(main)


def test_only_check_evaluates_rules_that_are_not_needed(thrax, tmp_path):
    assert "a" in thrax("""unused = StringFile['missing.tsv']; export A = "a";""")
    with pytest.raises(FormatError, match=r"no missing\.tsv"):
        check_grammar(tmp_path / "g.grm")


def test_a_syntax_error_shows_file_line_column_and_the_line(thrax, tmp_path):
    with pytest.raises(FormatError) as error:
        thrax('a = "x";\nexport B = (a | "y";\n')
    first, line, mark = str(error.value).split("\n")
    assert first.startswith(f"{tmp_path / 'g.grm'}:2:20: unexpected ';'; expected ")
    assert "')'" in first
    assert line == '  export B = (a | "y";'
    assert mark.index("^") == line.index(";")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a = "x"\nexport B = a;', ":2:10: .*end the rule before"),
        ('a = "x"\nb = a;', ":2:3: .*end the rule before"),
        ('export A = "a" <1> | "b";', "alternative that has a weight in parentheses"),
        ('export A = "a" <x>;', "not a number"),
        ('export A = "a" <nan>;', "not a number"),
        ('color = "a"; export A = colour;', r":1:25: 'colour' is not defined \(is it 'color'\?\)"),
        ('export A = "a" A?;', "rule A refers to itself"),
        ('a = "a"; a = "b";', "already defined"),
        ("export A = 'a' \"b\";", "double quotes"),
        ("export A = 'a';", "cannot be exported"),
        ('export A = "[a";', "square brackets"),
        ('export A = "a"{3,2};', "reversed"),
        ('export A = "a"{999999999};', "more than 20,000,000 states"),
        ('export A = Optimise["a"];', "is it 'Optimize'"),
        ('export A = Project["a"];', r"write Project\[machine, side\]"),
        ("export A = Project[\"a\", 'in'];", "must be 'input' or 'output', not 'in'"),
        ('export A = "a" - ("a" : "b");', "needs acceptors"),
        ('export A = CDRewrite["a" : "b", "a" <1>, "", "a"*];', "no weights"),
        ('export A = Determinize[RmEpsilon[("a" : "b") | ("a" : "c")]];', "OpenFst refuses Determinize"),
        ('export A = Replace["[r1][r2]", "[r2]", "a[r1]"];', "in a circle"),
        ('func F[x] { return F[x]; } export A = F["a"];', "more than 200 deep"),
        ('g = "g"; func F[x] { return g; } export A = F["a"];', "cannot see the file's rules"),
        ('func F[x] { y = x; } export A = F["a"];', "returns nothing"),
        ("import 'g.grm' as g;", "importing itself"),
        ("import 'nowhere.grm' as g;", "no nowhere.grm"),
        ("import 'words.grm' as w; export A = w.X;", "does not export 'X'"),
        ('export A = "a"; test = AssertEqual["a" @ A, "b"];', "found 'a', not 'b'"),
        ('export A = "a"; test = AssertNull["a" @ A];', "AssertNull found 'a'"),
        ('export A = "a"; test = AssertEmpty["a" @ A];', "AssertEmpty found 'a'"),
        ('export A = "a" @ "b";', "rule A matches nothing"),
        ('export A = "" : "b";', "rule A has no word"),
        ('export A = "a " ("" <-1>)*;', "rule A has a loop of negative weight"),
        ('a = "a";', "offers no rule"),
    ],
)
def test_mistakes_are_named(thrax, text, message):
    with pytest.raises(FormatError, match=message):
        thrax(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('export A = ("one" | "two")+;', "rule A has an unbounded vocabulary"),
        ('export A = ("a" | "b" | "c"){30};', "rule A has more than 2,000,000 different words"),
        ('export A = PdtCompose["a"*, "(a)", "(" : ")"];', "rule A is a pushdown rule"),
        ('export PARENS = "[open]" : "[close]"; export A = "[open]a [close]";', "rule A is a pushdown rule"),
    ],
)
def test_what_no_graph_can_hold_is_refused_by_name(thrax, text, message):
    with pytest.raises(UnsupportedError, match=message):
        thrax(text, "A")


def test_a_grammar_with_no_deterministic_form_still_compiles(thrax):
    grammar = thrax('export A = ("a " <1>)* "b " | ("a " <2>)* "c ";').grammar
    assert not grammar.deterministic
    assert grammar.meaning.interpret([("a", "a"), ("c", "c")]).written == "a c"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('verb = "turn";\nexport A = verb ("on" | "off");', "g.grm:1:8: 'turn' and 'o.*' are joined with no space"),
        ('export A = "give me a" "latte please";', "'a' and 'latte' are joined with no space, into 'alatte'"),
        ('export A = "turn" "on" "lights";', "'turn' and 'on' and 'lights'"),
        ('export A = "call" "$contact";', r"into 'call\$contact'"),
    ],
)
def test_two_words_joined_with_no_space_are_caught(thrax, text, message):
    with pytest.warns(InputWarning, match=message):
        thrax(text)


def test_words_built_from_parts_on_purpose_pass_quietly(thrax):
    with warnings.catch_warnings(action="error"):
        thrax('export A = "light" "s"? " " ("six" | "seven") "teen" " " "打开" "电灯" " " ("a" | "b"){3};')


def test_an_archive_brings_its_own_numbering_of_generated_symbols(loaded, tmp_path):
    symbols = pynini.SymbolTable()
    symbols.add_symbol("cough", 0xF0FFF)
    with pynini.Far(str(tmp_path / "g.far"), "w") as archive:
        archive["*StringFstSymbolTable"] = pynini.Fst().set_input_symbols(symbols)
        archive["A"] = pynini.cross("[0xF0FFF] one", "1")
    assert loaded(tmp_path / "g.far")("[cough] one") == ("1", "A", {})


def test_fsts_from_python_are_bytes_or_words(loaded):
    assert loaded(pynini.cross("twenty three", "23"), "number")("twenty three") == ("23", "number", {})
    table = pynini.SymbolTable()
    for symbol in ("<eps>", "停止", "[noise]", "now"):
        table.add_symbol(symbol)
    fst = pynini.accep("停止 [noise]", token_type=table).set_input_symbols(table).set_output_symbols(table)
    assert loaded(fst)("停止 [noise]").written == "停止 [noise]"
    assert loaded(fst.set_output_symbols(None))("停止 [noise]").written == "停止 [noise]"
    with pytest.raises(FormatError, match="attach its table"):
        loaded(fst.set_input_symbols(None))
    with pytest.raises(FormatError, match="convert it to standard"):
        loaded(pynini.accep("a", arc_type="log"))
