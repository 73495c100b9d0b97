import pytest

from wfst_asr.lm.arpa import read_arpa


@pytest.fixture
def read(tmp_path):
    """Read an ARPA file with this text or these bytes."""

    def read(content, name="model.arpa", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_arpa(tmp_path / name, **options)

    return read
