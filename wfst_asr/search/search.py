"""Drives the C search: one utterance at a time, in chunks of any size."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph, Options
from wfst_asr.native import as_array, pointer
from wfst_asr.search.request import Request

if TYPE_CHECKING:
    from wfst_asr.hmm.network import EmissionScores

WIDEST_BEAM = 1e6  # the C finds the best token by its cutoff, which must therefore be finite

BACKPOINTER = np.dtype([("previous", "i4"), ("olabel", "i4"), ("frame", "i4"), ("graph", "f4"), ("cost", "f8")])
FRAME_MARGIN = np.dtype([("frame", "i4"), ("closeness", "f4")])
Backpointers = NDArray[Any]
Outcome = Any  # the C's, which the search's next call overwrites

_MOST_ADDED_TOKENS = 4
_HALF, _FLOAT = np.dtype(np.float16), np.dtype(np.float32)
_AS_THEY_ARE = ("narrowing", "label_share", "word_share", "lm_weight", "word_bonus", "blank_penalty")


class SparseBlock(NamedTuple):
    """Frames of an HMM's scores that are computed only where the search asks for them."""

    scores: "EmissionScores"
    frames: int
    sample: NDArray[np.float32]  # every `stride`-th row, in full
    stride: int


class SearchGraph:
    """A graph and options as the C takes them. It keeps alive all that they point to."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph, self.options = graph, options
        cells, start, returns = graph.packed
        self._fields = {"cells": pointer(cells, "Cell"), "start": start, "returns": pointer(returns)}
        self._fields |= graph.topology.search_fields() | graph.language.search_fields()
        self.struct = ffi.new("SearchGraph *", self._fields)
        self._settings = {
            **{name: getattr(options, name) for name in _AS_THEY_ARE},
            **graph.language.search_options(options),
            "look_ahead": 0 if graph.topology.is_peaky else int(options.look_ahead),
            "beam": min(options.beam, WIDEST_BEAM),
            "lattice_beam": min(options.lattice_beam, options.beam, WIDEST_BEAM),
            "max_active": int(min(graph.topology.tokens_each * options.max_active, 2**31 - 1)),
        }
        self.options_struct = ffi.new("Options *", self._settings)


class Search:
    """It serves one thread, and may be used for one utterance after another."""

    def __init__(self, search_graph: SearchGraph) -> None:
        self.search_graph = search_graph
        search = lib.search_new(search_graph.struct, search_graph.options_struct)
        self._search = ffi.gc(_allocated(search), lib.search_free)
        self._row = ffi.new("int32_t *")
        self.frames = 0

    def run(self, blocks: Iterable[NDArray[Any]], request: Request | None = None) -> Outcome:
        """Search a whole utterance, given as blocks of checked scores."""
        self.begin(request)
        for block in blocks:
            self.advance(block)
        return self.finish()

    def begin(self, request: Request | None = None, first_frame: int = 0) -> None:
        """Start an utterance. The caller keeps the request alive."""
        lib.search_begin(self._search, request.struct if request else ffi.NULL)
        self.frames = first_frame

    def advance(self, scores: NDArray[Any], endpoint: int = 0) -> int | None:
        """Search checked scores. If `endpoint` frames of silence end the utterance, return how many rows it took."""
        row, buffer, half = self._row, ffi.from_buffer(scores), scores.itemsize == 2
        row[0] = 0
        while (status := lib.search_advance(self._search, buffer, half, row, len(scores), endpoint)) == lib.PAUSED:
            pass  # Python has had its chance to see a signal
        self.frames += row[0]
        if status == lib.OK:
            return None
        if status == lib.ENDPOINT:
            return row[0]
        raise self._error(status)

    def advance_sparse(self, block: SparseBlock) -> None:
        """Search without look-ahead. Acoustic costs are above an estimate of each frame's best score."""
        best_scores = pointer(block.sample.max(axis=1))
        if status := lib.search_sparse(self._search, block.scores.struct, block.frames, best_scores, block.stride):
            raise self._error(status)
        self.frames += block.frames

    def partial(self) -> Outcome:
        return _allocated(lib.search_partial(self._search))

    def settle(self, n_spans: int) -> bool:
        """Leave the first spans of the last partial path out of later ones, unless the path cannot be cut there."""
        return lib.search_settle(self._search, n_spans)

    def finish(self) -> Outcome:
        return _allocated(lib.search_finish(self._search))

    def _error(self, status: int) -> Exception:
        if status == lib.NOT_A_NUMBER:
            return FormatError(
                f"frame {self.frames} has a score that is NaN or +inf, or none above -inf; check the model's output"
            )
        if status == lib.PROBABILITIES:
            return FormatError("the scores are probabilities, which sum to 1; give their logarithms, or the logits")
        if status == lib.EPSILON_CYCLE:
            return FormatError(
                f"{self.search_graph.graph.path}: the graph has an epsilon cycle; remove it with fstrmepsilon"
            )
        return MemoryError()


def checked_scores(scores: ArrayLike, n_columns: int | None) -> NDArray[Any]:
    """Return `scores` as the matrix that a search takes. With no `n_columns`, it may have any width."""
    if type(scores) is not np.ndarray or scores.dtype not in (_HALF, _FLOAT):
        scores = _as_floats(scores)
    if not ((flags := scores.flags).c_contiguous and flags.aligned):
        scores = scores.copy()
    if scores.ndim != 2 or n_columns not in (scores.shape[1], None):
        n_columns = n_columns or 0
        if scores.ndim in (1, 2) and not len(scores):
            return np.empty((0, n_columns), np.float32)
        raise FormatError(_wrong_shape(scores.shape, n_columns))
    return scores


def copied(items: Any, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return an array of an `Outcome`, to keep."""
    return np.ndarray(count, dtype, ffi.buffer(items, count * dtype.itemsize)[:])


def _allocated(result: Any) -> Any:
    if not result:
        raise MemoryError
    return result


def _as_floats(scores: Any) -> NDArray[Any]:
    try:
        array = as_array(scores)
        if array.dtype.kind not in "fiu":
            raise TypeError
    except (TypeError, ValueError):
        raise FormatError("the scores are not a matrix of numbers; give a [frames, columns] array") from None
    return array.astype(_HALF if array.dtype == _HALF else _FLOAT, order="C")


def _wrong_shape(shape: tuple[int, ...], n_columns: int) -> str:
    if len(shape) != 2:
        fix = "use decode_batch for a batch" if len(shape) == 3 else "audio needs a model"
        return f"the scores have shape {shape}, not [frames, {n_columns}]; {fix}"
    fix = "use the graph compiled for this model; features need --model"
    if shape[0] == n_columns:
        fix = "transpose them"
    elif shape[1] == n_columns - 1:
        fix = f"if one of the tokens is the blank, name it when compiling, as with --blank 0, or {fix}"
    elif shape[1] == n_columns + 1:
        fix = f"if the blank comes after the tokens, compile with --blank {n_columns}, or {fix}"
    elif 0 < shape[1] - n_columns <= _MOST_ADDED_TOKENS:
        fix = f"if the token list lacks added tokens, compile with --model FOLDER, or {fix}"
    return f"the scores have {shape[1]} columns and the graph expects {n_columns}; {fix}"
