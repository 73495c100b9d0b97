"""What is asked of the hub, as a stand-in on the loopback address sees it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hub_support import CHARACTERS, folder_of, tiny_network
from huggingface_hub import constants

from wfst_asr.acoustic.hub_files import is_hub_name, model_file, weight_files
from wfst_asr.acoustic.model import load_model
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.fusion.rescore import Rescorer

NAME = "acme/speech-0.6b"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        known, path = self.path.startswith(f"/{NAME}/resolve/"), self.server.folder / self.path.rpartition("/")[2]
        found = known and path.is_file()
        body = path.read_bytes() if found else b""
        self.send_response(200 if found else 404)
        if not found:
            self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.folder = [], tmp_path / "served"
        server.folder.mkdir()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("load", [load_model, Rescorer])
@pytest.mark.parametrize("path", ["exp/tri3", "lm/big.arpa", "acme/big.arpa.gz", "served/x", "cleints/bank", "a/b/c"])
def test_a_mistyped_path_stays_here(hub, tmp_path, load, path):
    (tmp_path / "clients" / "bank").mkdir(parents=True)
    with pytest.raises(FormatError, match=f"^{path}: it does not exist"):
        load(path)
    assert not hub.requests


def test_names_of_real_models_are_not_taken_for_paths():
    assert all(map(is_hub_name, ["openai/whisper-tiny.en", "nvidia/parakeet-ctc-0.6b", "Qwen/Qwen2.5-0.5B"]))


def test_an_unknown_name_is_first_said_to_be_no_folder(hub):
    with pytest.raises(UnsupportedError, match=r"^acme/other: it does not exist as a folder"):
        load_model("acme/other")


def test_files_are_asked_for_once(hub):
    shards = {"a.safetensors": 1, "b.safetensors": 2}
    index = {"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}
    folder_of(CHARACTERS | shards | {"model.safetensors.index.json": index}, hub.folder)
    for _ in range(2):
        hub.requests.clear()
        assert load_model(NAME).units.tokens == ["A", "|", "<pad>", "<s>"]
        assert [json.loads(path.read_text()) for path in weight_files(NAME)] == [1, 2]
        assert model_file(NAME, "absent.json") is None
    assert not hub.requests


def test_a_new_process_fetches_a_model_and_the_next_asks_nothing(hub):
    folder_of(CHARACTERS, hub.folder)
    settings = {"HF_ENDPOINT": constants.ENDPOINT, "HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "0"}
    settings |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    code = f"from wfst_asr.acoustic.model import load_model; load_model({NAME!r})"
    for asks in (True, False):
        hub.requests.clear()
        subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
        assert bool(hub.requests) == asks


def test_a_cached_network_loads_with_no_request(hub, tmp_path):
    tiny_network(hub.folder)
    first = load_model(NAME).scores(np.ones(8000))
    shutil.rmtree(next(tmp_path.glob("cache/*/.no_exist")))  # a cache that another program filled has no such notes
    hub.requests.clear()
    assert np.array_equal(load_model(NAME).scores(np.ones(8000)), first) and not hub.requests


def test_pickled_weights_are_neither_fetched_nor_converted(hub):
    tiny_network(hub.folder)
    (hub.folder / "model.safetensors").rename(hub.folder / "pytorch_model.bin")
    with pytest.raises(UnsupportedError, match="no safetensors weights"):
        load_model(NAME).scores(np.ones(8000))
    assert all("/resolve/" in path and not path.endswith(".bin") for path in hub.requests)
