import itertools

import pytest

from wfst_asr.lm.arpa import read_arpa
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import Estimate


@pytest.fixture
def read(tmp_path):
    """Read an ARPA file with this text or these bytes."""

    def read(content, name="model.arpa", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_arpa(tmp_path / name, **options)

    return read


@pytest.fixture
def text(tmp_path):
    """Write lines to a new file, and return its path."""
    names = (tmp_path / f"text{number}.txt" for number in itertools.count())

    def text(lines):
        (path := next(names)).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return path

    return text


@pytest.fixture
def train(text):
    return lambda lines, *args, **options: Estimate(Corpus.read(text(lines)), *args, **options).load()
