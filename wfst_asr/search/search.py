"""Drives the C search: one utterance at a time, in chunks of any size."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.graph import OPEN
from wfst_asr.graph.topology import Ctc
from wfst_asr.native import as_array, pointer
from wfst_asr.symbols import WILDCARD

# Of a spelled-out word's cost, this much is charged at its start. All of it would prune the word before the graph's
# own words have failed; none would keep it alive beside every word.
UNKNOWN_AHEAD = 6.0
WIDEST_BEAM = 1e6  # the C finds the best token by its cutoff, which must therefore be finite

_HALF, _FLOAT = np.dtype(np.float16), np.dtype(np.float32)


class Network:
    """A graph and options as the C takes them. It keeps alive all that they point to."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph, self.options = graph, options
        (cells, start, returns), topology = graph.packed, graph.topology
        refunds = graph.word_costs if graph.lm and graph.composed_order == 1 else None
        self._fields = {
            "cells": pointer(cells, "Cell"),
            "start": start,
            "returns": pointer(returns),
            "is_silence": pointer(topology.is_silence),
            "lm": graph.lm.struct() if graph.lm else ffi.NULL,
            "word_costs": ffi.NULL if refunds is None else pointer(refunds),
            "spelling": graph.spelling.struct() if graph.spelling else ffi.NULL,
            "unknown_word": graph.unknown_word,
            "blank": -1,
            **{name: getattr(topology, name) for name in ("n_columns", "n_contexts", "delay", "separator")},
        }
        if isinstance(topology, Ctc):
            self._fields["blank"] = topology.blank
            self._fields |= {name: pointer(getattr(topology, name)) for name in ("letters", "letter_offsets")}
        else:
            none = np.zeros(topology.n_columns + 1, np.int32)
            for name in ("successors", "successor_offsets"):
                self._fields[name] = pointer(none if topology.successors is None else getattr(topology, name))
        self.struct = ffi.new("SearchGraph *", self._fields)
        self.options_struct = ffi.new("Options *", self._options())

    def _options(self) -> dict[str, Any]:
        graph, options = self.graph, self.options
        spelled = WILDCARD if graph.grammar else None if options.closed_vocabulary else OPEN
        return {
            **{
                name: getattr(options, name)
                for name in ("narrowing", "label_share", "word_share", "lm_weight", "word_bonus", "blank_penalty")
            },
            "look_ahead": 0 if graph.is_ctc else int(options.look_ahead),
            "beam": min(options.beam, WIDEST_BEAM),
            "lattice_beam": min(options.lattice_beam, options.beam, WIDEST_BEAM),
            "max_active": int(min(options.max_active, 2**31 - 1)),
            "spelling_call": graph.calls.index(spelled) if graph.spelling and spelled in graph.calls else -1,
            "unknown_cost": options.unknown_cost - graph.unknown_cost,  # the n-gram adds only what the context says
            "unknown_ahead": 0 if graph.grammar else UNKNOWN_AHEAD,
        }


class Search:
    """It serves one thread, and may be used for one utterance after another."""

    def __init__(self, network: Network) -> None:
        self._network, self._n_columns = network, network.graph.topology.n_columns
        self._search = ffi.gc(_allocated(lib.search_new(network.struct, network.options_struct)), lib.search_free)
        self._row = ffi.new("int32_t *")
        self.frames = 0

    def begin(self, request: Any = ffi.NULL) -> None:
        """Start an utterance. The caller keeps the `Request *` alive."""
        lib.search_begin(self._search, request)
        self.frames = 0

    def checked(self, scores: ArrayLike) -> NDArray[Any]:
        """Return `scores` as the matrix that `advance` takes."""
        if type(scores) is not np.ndarray or scores.dtype not in (_HALF, _FLOAT):
            scores = _as_floats(scores)
        if not ((flags := scores.flags).c_contiguous and flags.aligned):
            scores = scores.copy()
        if scores.ndim != 2 or scores.shape[1] != self._n_columns:
            if scores.ndim in (1, 2) and not len(scores):
                return np.empty((0, self._n_columns), np.float32)
            raise FormatError(_wrong_shape(scores.shape, self._n_columns))
        return scores

    def advance(self, scores: NDArray[Any], pause: int = 0) -> int | None:
        """Search checked scores. If `pause` frames of silence end the utterance first, return how many rows it took."""
        row, buffer, half = self._row, ffi.from_buffer(scores), scores.itemsize == 2
        row[0] = 0
        while (status := lib.search_advance(self._search, buffer, half, row, len(scores), pause)) == lib.PAUSED:
            pass  # Python has had its chance to see a signal
        self.frames += row[0]
        if status == lib.OK:
            return None
        if status == lib.ENDPOINT:
            return row[0]
        raise self._error(status)

    def partial(self) -> Any:
        """Return the C's `Outcome` so far, which the next call overwrites."""
        return _allocated(lib.search_partial(self._search))

    def finish(self) -> Any:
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
                f"{self._network.graph.path}: the graph has an epsilon cycle; remove it with fstrmepsilon"
            )
        return MemoryError()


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
    fix = "transpose them" if shape[0] == n_columns else "use the graph compiled for this model; features need --model"
    return f"the scores have {shape[1]} columns and the graph expects {n_columns}; {fix}"
