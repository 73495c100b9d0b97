import math
import shutil
import subprocess
from pathlib import Path

import pytest

pynini = pytest.importorskip("pynini")

from wfst_asr.grammar.explore import Matcher, NoMatch  # noqa: E402
from wfst_asr.grammar.load import load_grammar  # noqa: E402


class Loaded:
    """A grammar, with what the tests ask of it."""

    def __init__(self, source, *rule, **options):
        self.grammar = load_grammar(source, *rule, **options)
        self.matcher = Matcher(self.grammar)

    def cost(self, sentence):
        """Return the sentence's cost in G, as pynini finds it."""
        labels = {word: label for label, word in enumerate(self.grammar.words, 1)}
        if not all(word in labels for word in sentence.split()):
            return math.inf
        paths = pynini.accep("".join(f"[{labels[word]:#x}]" for word in sentence.split())) @ self.grammar.acceptor
        return float(pynini.shortestdistance(paths, reverse=True)[paths.start()]) if paths.num_states() else math.inf

    def __contains__(self, sentence):
        """G and the interpreter must agree."""
        accepted = self.cost(sentence) < math.inf
        assert accepted == (self.grammar.meaning.interpret([(word, word) for word in sentence.split()]) is not None)
        return accepted

    def __call__(self, sentence):
        """Return the meaning of a typed sentence, or None."""
        try:
            return self.grammar.meaning.interpret(self.matcher.match(sentence))
        except NoMatch:
            return None


@pytest.fixture(scope="session")
def loaded():
    return Loaded


@pytest.fixture
def load(tmp_path, root):
    """Load a grammar's text under a file name; `words.grm` lies beside it."""
    shutil.copy(root / "grammars" / "words.grm", tmp_path)

    def load(name, text, *rule, **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return Loaded(tmp_path / name, *rule, **options)

    return load


@pytest.fixture(scope="session")
def thraxcompiler():
    """Compile a grammar into the archive beside it, and tell whether that worked."""
    if not (program := shutil.which("thraxcompiler")):
        pytest.skip("needs thraxcompiler on PATH")

    def run(path, *options):
        files = f"--input_grammar={path.name}", f"--output_far={path.with_suffix('.far').name}"
        return subprocess.run([program, *files, *options], cwd=path.parent, capture_output=True).returncode == 0

    run.examples = Path(program).resolve().parents[1] / "share" / "thrax" / "grammars"
    return run
