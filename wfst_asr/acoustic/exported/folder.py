"""Chooses the files of one model from a folder or a hub repository, which may hold several variants side by side."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wfst_asr.acoustic.hub_files import first_line
from wfst_asr.acoustic.runtime import gpu_providers
from wfst_asr.errors import FormatError, UnsupportedError

_ROLES = "encoder|decoder_joint|decoder|joiner|model|ctc"
_NETWORK = re.compile(rf"({_ROLES})((?:-.*?)??)(?:[._](int8|fp16|int4|q4))?\.onnx")
_ENTRIES = ("encoder", "model", "ctc")  # the roles that take features, a transducer's first
_TOKEN_FILES = ("tokens.txt", "vocab.txt")
_USUAL_CHUNK = 16


class _File(NamedTuple):
    name: PurePosixPath
    role: str
    variant: str  # such as -epoch-99-avg-1-chunk-16-left-128
    precision: str  # empty for float32

    def number(self, key: str) -> int:
        found = re.search(rf"-{key}-(\d{{1,9}})", self.variant)
        return int(found[1]) if found else 0


class ExportFolder:
    """`names` are relative, and `fetch` gives the path of one. `entry` overrides the choice of encoder."""

    def __init__(self, name: str, names: Iterable[str], fetch: Callable[[str], Path], entry: str | None = None) -> None:
        self.name, self._fetch = name, fetch
        self._names = sorted(map(PurePosixPath, names))
        matches = ((each, _NETWORK.fullmatch(each.name)) for each in self._names)
        self._files = [_File(each, *match.groups("")) for each, match in matches if match]
        self._precisions = ("", "int8") if gpu_providers() else ("int8", "")
        entries = [file for file in self._files if file.role in _ENTRIES and entry in (None, str(file.name))]
        if not entries:
            raise FormatError(
                f"{name}: no encoder*.onnx, model*.onnx or ctc*.onnx is named; give a folder as sherpa-onnx or "
                "onnx-asr ships it, or that file in it"
            )
        self._entry = min(entries, key=self._preference)
        self.is_transducer = self._entry.role == "encoder"

    @classmethod
    def local(cls, name: str) -> "ExportFolder | None":
        """Open a folder with ONNX files in it or one level down, or the folder of one such file."""
        path = Path(name)
        entry = path.name if path.suffix == ".onnx" and path.is_file() else None
        if not (entry or path.is_dir()):
            return None
        folder = path.parent if entry else path
        found = (each for pattern in ("*", "*/*") for each in folder.glob(pattern) if os.path.isfile(each))
        names = [each.relative_to(folder).as_posix() for each in found]
        return cls(name, names, folder.joinpath, entry) if holds_export(names) or entry else None

    @classmethod
    def on_hub(cls, name: str, cached: bool) -> "ExportFolder | None":
        """Open a hub repository that holds an export, or the files of it that are `cached`. Each is fetched at need."""
        import huggingface_hub as hub

        try:
            if cached:
                folder = cls.local(hub.snapshot_download(name, local_files_only=True))
                return folder and cls(name, map(str, folder._names), folder._fetch)
            names = hub.list_repo_files(name)
        except Exception:  # the hub's errors have no common base; the caller has one for a name that is not there
            return None

        def fetch(file: str) -> Path:
            try:
                return Path(hub.hf_hub_download(name, file))
            except Exception as error:
                cause = f"Hugging Face has not given its {file} ({first_line(error)})"
                raise UnsupportedError(f"{name}: {cause}; check the network") from error

        return cls(name, names, fetch) if holds_export(names) else None

    def entry(self) -> Path:
        """Return the network that takes features."""
        return self._network(self._entry)

    def has(self, role: str) -> bool:
        return bool(self._partners(role))

    def partner(self, role: str, exact: bool = False) -> Path:
        """Return the network that goes with the encoder, in the same precision or, if `exact`, in floats."""
        if not (files := self._partners(role)):
            wanted = self._entry.name.with_name(f"{role}{self._entry.variant}.onnx")
            raise FormatError(f"{self.name}: it has {self._entry.name} but no {wanted}; copy the whole model")
        order = ("" if exact else self._entry.precision, *self._precisions)
        return self._network(min(files, key=lambda file: _rank(file.precision, order)))

    def tokens(self) -> Path:
        if not (path := self.find(*_TOKEN_FILES)):
            raise FormatError(f"{self.name}: it has no {' or '.join(_TOKEN_FILES)}; copy the whole model")
        return path

    def find(self, *names: str) -> Path | None:
        """Return a file with one of these names: that beside the encoder, or else that nearest the top."""
        found = [each for name in names for each in self._names if each.name == name]
        found.sort(key=lambda each: (each.parent != self._entry.name.parent, len(each.parts)))
        return self._fetch(str(found[0])) if found else None

    def _partners(self, role: str) -> list[_File]:
        wanted = role, self._entry.variant, self._entry.name.parent
        return [file for file in self._files if (file.role, file.variant, file.name.parent) == wanted]

    def _preference(self, file: _File) -> tuple[object, ...]:
        return (
            len(file.name.parts),
            _ENTRIES.index(file.role),
            file.precision not in self._precisions,
            -file.number("epoch"),
            -file.number("iter"),
            abs(file.number("chunk") - _USUAL_CHUNK),
            -file.number("left"),
            _rank(file.precision, self._precisions),
            file.name,
        )

    def _network(self, file: _File) -> Path:
        """Fetch a network, with the weights that are kept beside one of over 2 GB."""
        name = str(file.name)
        for weights in (f"{name}.data", f"{name}_data", name.removesuffix(".onnx") + ".weights"):
            if PurePosixPath(weights) in self._names:
                self._fetch(weights)
        return self._fetch(name)


def holds_export(names: Iterable[str]) -> bool:
    """Tell whether these files are an ONNX export. One that lies beside its safetensors is a by-product."""
    suffixes = {PurePosixPath(name).suffix for name in names}
    return ".onnx" in suffixes and ".safetensors" not in suffixes


def _rank(precision: str, order: tuple[str, ...]) -> int:
    return (*order, precision).index(precision)
