"""An exported encoder, its tokens and its transducer, as an acoustic model."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.acoustic.base import AcousticModel, Input, drain, joined
from wfst_asr.acoustic.exported.encoder import HOP, RATE, Encoder, NemoEncoder, States, open_encoder
from wfst_asr.acoustic.exported.folder import ExportFolder
from wfst_asr.acoustic.exported.splitting import split_decoder_joint
from wfst_asr.acoustic.exported.transducers import LstmTransducer, StatelessTransducer
from wfst_asr.acoustic.offline import OfflineModel
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.audio import Resampler, Samples, to_samples
from wfst_asr.io.text import read_lines
from wfst_asr.io.utterance import Matrix

FLUSH_SECONDS = 0.4  # how long after its sound a streaming network may emit a token

_BLANKS = ("<blk>", "<blank>", "<eps>")
_NEMO_MAX_SYMBOLS = 10
_MARGIN = 2  # frames of features that feel the edge of their samples
_EDGE_FRAMES = 4  # that an encoder's convolutions may lose


def load_export(folder: ExportFolder) -> AcousticModel:
    encoder = open_encoder(folder)
    return (StreamingExport if encoder.window else OfflineExport)(folder, encoder)


class _Export(AcousticModel):
    needs_audio = is_neural = True
    sample_rate: int = RATE
    frame_shift: float
    units: TokenUnits

    def __init__(self, folder: ExportFolder, encoder: Encoder) -> None:
        self.name, self.encoder, self.frame_shift = folder.name, encoder, encoder.subsampling * HOP / RATE
        self.units = _read_tokens(tokens := folder.tokens())
        self.topology, self.width = "ctc", self.units.n_columns
        n_tokens = encoder.network.session.get_outputs()[0].shape[-1:]
        if folder.is_transducer:
            self.transducer = transducer = _open_transducer(folder, encoder, self.units.blank)
            self.topology, self.width, n_tokens = "transducer", transducer.width, [transducer.n_tokens]
        if isinstance(encoder, NemoEncoder) and folder.is_transducer and "vocab_size" in encoder.settings:
            n_tokens.append(encoder.number("vocab_size", limit=1 << 20) + 1)  # or missing tokens pass for durations
        for size in n_tokens:
            if isinstance(size, int) and size != self.units.n_columns:
                raise FormatError(
                    f"{tokens}: it has {self.units.n_columns} tokens, and the network {size}; "
                    "keep the files of one model together"
                )

    def run(self, features: Matrix, states: States, n_frames: int, tolerance: int) -> tuple[Matrix, States]:
        """Run the encoder, and make sure that its frames are what they were taken to be."""
        frames, states = self.encoder.run(features, states)
        if frames.shape[1] != self.width or abs(len(frames) - n_frames) > tolerance:
            raise FormatError(
                f"{self.encoder.path}: it gave {len(frames)} frames of {frames.shape[1]} for {n_frames} of "
                f"{self.width}; keep the files of one model together, and check its subsampling_factor"
            )
        return frames, states


class OfflineExport(_Export, OfflineModel):
    def encode(self, samples: Samples) -> Matrix:
        features = self.encoder.features(samples)
        return self.run(features, (), len(features) // self.encoder.subsampling, _EDGE_FRAMES)[0]


class StreamingExport(_Export):
    """A recording is one stream, so it has the same frames however it arrives."""

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Matrix]:
        audio = self.audio(source)
        return filter(len, drain(self.stream(sample_rate=audio.rate), audio.blocks()))

    def stream(self, speaker: Speaker | None = None, sample_rate: int | None = None) -> "_ChunkStream":
        return _ChunkStream(self, Resampler(sample_rate or RATE, RATE))


class _ChunkStream:
    """Computes features and frames for one of the encoder's chunks at a time, which no caller's chunks can change."""

    def __init__(self, model: StreamingExport, resampler: Resampler) -> None:
        self._model, self._encoder, self._resampler = model, model.encoder, resampler
        self._states = model.encoder.start()
        self._samples = np.zeros(0, np.float32)
        self._margin = 0  # frames at the start of `_samples` whose features are made already
        self._features = joined([])  # those that the next chunk shares with the last
        self._owed = 0  # samples for which no frame is out yet

    def accept(self, chunk: ArrayLike) -> Matrix:
        return joined(self._advance(self._resampler.accept(to_samples(chunk))))

    def finish(self) -> Matrix:
        blocks = self._advance(self._resampler.finish())
        silence = np.zeros(self._encoder.shift * HOP, np.float32)
        for _ in range(-(-(self._owed + round(FLUSH_SECONDS * RATE)) // len(silence)) if self._owed else 0):
            lacking = self._needed() - len(self._samples)
            blocks += self._advance(np.resize(silence, lacking))
        return joined(blocks)

    def _needed(self) -> int:
        return (self._margin + self._encoder.window - len(self._features) + _MARGIN) * HOP

    def _advance(self, samples: Samples) -> list[Matrix]:
        encoder, blocks = self._encoder, []
        self._samples, self._owed = np.concatenate((self._samples, samples)), self._owed + len(samples)
        while len(self._samples) >= (needed := self._needed()):
            features = joined([self._features, encoder.features(self._samples[:needed])[self._margin : -_MARGIN]])
            frames, self._states = self._model.run(features, self._states, encoder.shift // encoder.subsampling, 0)
            self._features, self._margin = features[encoder.shift :], _MARGIN
            self._samples, self._owed = self._samples[needed - 2 * _MARGIN * HOP :], self._owed - encoder.shift * HOP
            blocks.append(frames)
        return blocks


def _open_transducer(folder: ExportFolder, encoder: Encoder, blank: int) -> StatelessTransducer | LstmTransducer:
    if not isinstance(encoder, NemoEncoder):  # its outputs are remembered, so its speed matters little
        return StatelessTransducer(folder.partner("decoder", exact=True), folder.partner("joiner"), blank)
    if folder.has("decoder_joint"):
        decoder, joiner = split_decoder_joint(folder.partner("decoder_joint"))
    else:
        decoder, joiner = folder.partner("decoder"), folder.partner("joiner")
    return LstmTransducer(decoder, joiner, blank, encoder.number("max_tokens_per_step", default=_NEMO_MAX_SYMBOLS))


def _read_tokens(path: Path) -> TokenUnits:
    """Read `TOKEN ID` lines, where the token may be a space. icefall's disambiguation symbols are left out."""
    names = {}
    for number, line in read_lines(path):
        if match := re.fullmatch(r"(.*?)[ \t]+(\d{1,9})\s*", line):
            names[int(match[2])] = match[1] or " "
        elif line.strip():
            raise FormatError(f"{path}:{number}: {line[:40]!r} is not `TOKEN ID`; copy the file again")
    if (missing := min(set(range(len(names) + 1)) - names.keys())) < len(names):
        raise FormatError(f"{path}: no token has the id {missing}; copy the file again")
    tokens = [names[number] for number in range(len(names))]
    while tokens and re.fullmatch(r"#\d+", tokens[-1]):
        tokens.pop()
    if (blank := next((tokens.index(name) for name in _BLANKS if name in tokens), None)) is None:
        raise FormatError(f"{path}: it has no {_BLANKS[0]}; copy the file again")
    if _is_byte_level(tokens):
        raise UnsupportedError(f"{path}: these are icefall's byte-level pieces; use a model whose tokens are text")
    return TokenUnits(tokens, blank)


def _is_byte_level(tokens: list[str]) -> bool:
    """icefall writes the last bytes as letters of Latin Extended-B, of which no language has so many."""
    letters = set("".join(tokens)) - {"▁", "⁇"}
    return max(letters) <= "\u01bf" and sum(letter >= "\u0180" for letter in letters) > 16
