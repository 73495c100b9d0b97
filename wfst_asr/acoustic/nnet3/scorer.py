"""From features to scores: online CMVN, i-vectors and the network, translated once and cached."""

import math
from pathlib import Path

import numpy as np

from wfst_asr import _native
from wfst_asr._native import ffi, lib
from wfst_asr.acoustic.nnet3.cmvn import Cmvn
from wfst_asr.acoustic.nnet3.file import read_nnet
from wfst_asr.acoustic.nnet3.folder import Nnet3Folder
from wfst_asr.acoustic.nnet3.ivector import IvectorExtractor, save_extractor
from wfst_asr.acoustic.nnet3.layers import Floats
from wfst_asr.acoustic.nnet3.network import Network, owned, save_network
from wfst_asr.acoustic.nnet3.translate import Translation
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.cache import cached
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.native import pointer

_CODE = [*sorted(Path(__file__).parent.glob("*.py")), _native.__file__]


class Scorer:
    """`dim` is the width of the features."""

    def __init__(self, folder: Nnet3Folder, subsampling: int, quantize: bool, instructions: int) -> None:
        self.chunk = subsampling * math.ceil(folder.frames_per_chunk / subsampling)
        quantize = quantize and instructions != lib.GMM_PORTABLE
        config, sources = folder.ivectors, [folder.mdl, *_CODE]
        for path in config.files.values() if config else ():
            if not path.is_file():
                raise FormatError(f"{path}: the i-vector extractor lacks this file; unpack or copy the whole model")
            sources.append(path)
        entry = cached(
            "nnet3",
            sources,
            [subsampling, self.chunk, quantize, config and dict(config.options)],
            lambda entry: _translate(entry, folder, subsampling, self.chunk, quantize),
        )
        self.network, self.extractor = Network(entry, subsampling, instructions), None
        if config and (entry / "ivector").is_dir():
            self.extractor = IvectorExtractor(config, entry / "ivector", instructions)
        self.dim = self.network.input_dim - (self.extractor.dim if self.extractor else 0)
        cmvn = folder.cmvn and Cmvn(folder.cmvn, self.dim)
        self.cmvn = cmvn if cmvn and cmvn.norm_means else None

    def stream(self, speaker: Speaker | None) -> "ScoreStream":
        return ScoreStream(self, speaker)


class ScoreStream:
    """Gives the scores of each chunk of the network that the features complete."""

    def __init__(self, scorer: Scorer, speaker: Speaker | None) -> None:
        self._dim, self._n_pdfs, self._finished = scorer.dim, scorer.network.output_dim, False
        parts = (
            scorer.cmvn.stream(speaker.stats if speaker else None) if scorer.cmvn else ffi.NULL,
            scorer.extractor.stream(speaker.ivector if speaker else None)[0] if scorer.extractor else ffi.NULL,
        )
        stream = lib.online_new(scorer.network.struct, scorer.dim, scorer.chunk, *parts)
        self._stream = owned(stream, lib.online_free, scorer, parts)

    def accept(self, features: Floats, last: bool = False) -> Floats:
        if self._finished:
            raise UnsupportedError("this stream is finished; start another")
        assert features.shape[1:] == (self._dim,)
        self._finished = last
        scores = np.empty((lib.online_ready(self._stream, len(features), last), self._n_pdfs), np.float32)
        lib.online_accept(self._stream, pointer(features), len(features), last, pointer(scores))
        return scores


@np.errstate(all="ignore")  # what overflows is refused when it is saved
def _translate(entry: Path, folder: Nnet3Folder, subsampling: int, chunk: int, quantize: bool) -> None:
    nnet = read_nnet(folder.mdl)
    try:
        translation = Translation(nnet)
        save_network(entry, translation.input, translation.output, subsampling, chunk, quantize)
    except (FormatError, UnsupportedError) as error:
        raise type(error)(f"{folder.mdl}: {error}") from error
    if ivector_dim := translation.input.dim - translation.feature_dim:
        if not folder.ivectors:
            raise FormatError(
                f"{folder.root}: the network takes i-vectors, and there is no extractor; copy the folder that has "
                "final.ie here, as `ivector`"
            )
        save_extractor(entry / "ivector", folder.ivectors, translation.feature_dim, ivector_dim)
