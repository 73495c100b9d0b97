import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from wfst_asr import cache
from wfst_asr.cache import cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WFST_ASR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Copier:
    def __init__(self, source):
        self.source, self.n_builds = source, 0

    def build(self, folder):
        self.n_builds += 1
        time.sleep(0.02)
        (folder / "copy").write_bytes(self.source.read_bytes())

    def __call__(self, settings=None):
        return cached("copies", [self.source], settings, self.build) / "copy"


@pytest.fixture(params=[10, 3 << 20], ids=["small", "large"])
def copy(request, tmp_path):
    (tmp_path / "source").write_bytes(b"a" * request.param)
    return Copier(tmp_path / "source")


def overwrite(path):
    """Change a byte, but neither the size nor the time of modification."""
    stat = path.stat()
    time.sleep(0.02)
    with open(path, "r+b") as file:
        file.write(b"b")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_an_entry_goes_by_content_settings_and_release(copy, tmp_path, monkeypatch):
    first = copy()
    copy.source = copy.source.rename(tmp_path / "moved")
    assert copy() == first and copy.n_builds == 1
    assert copy({"bits": 8}) != first
    overwrite(copy.source)
    assert copy().read_bytes() == copy.source.read_bytes() != first.read_bytes()
    monkeypatch.setattr(cache, "__version__", "99")
    copy()
    assert copy.n_builds == 4


@pytest.mark.parametrize("damage", [overwrite, os.remove, lambda path: os.truncate(path, 3)])
def test_a_damaged_entry_is_built_again(copy, damage):
    damage(copy())
    assert copy().read_bytes() == copy.source.read_bytes() and copy.n_builds == 2


def test_rivals_build_once(copy):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: copy(), range(4)))) == copy.n_builds == 1


def test_a_failed_build_leaves_nothing(folder):
    def build(draft):
        (draft / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("copies", [], None, build)
    assert not list(folder.rglob("half"))


def test_it_works_where_the_cache_cannot_be_written(copy, folder):
    folder.touch()
    assert copy().read_bytes() == copy.source.read_bytes()
