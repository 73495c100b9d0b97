"""Kaldi's transition model: what each input label of an HMM graph means."""

from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError
from wfst_asr.hmm.topology import HmmTopology
from wfst_asr.hmm.tree import MAX_PDF, ContextTree
from wfst_asr.io.kaldi_objects import KaldiReader
from wfst_asr.io.kaldi_writer import KaldiWriter


class TransitionModel:
    """Numbers from 1 the transitions of each (phone, state, pdf, loop pdf) row of `tuples`.

    `pdf`, `phone`, `state`, `destination`, `is_loop`, `log_prob` and `tuple_index` are indexed by that
    transition-id; their first elements stand for no transition. `log_probs` defaults to the topology's.
    """

    def __init__(self, topology: HmmTopology, tuples: ArrayLike, log_probs: ArrayLike | None = None) -> None:
        self.topology = topology
        self.tuples = np.asarray(tuples, np.int32).reshape(-1, 4)
        if not len(self.tuples) or self.tuples.min() < 0 or self.tuples.max() > MAX_PDF:
            raise FormatError(f"the transition model is empty or has a number outside 0 to {MAX_PDF}; write it again")
        arcs = []
        for phone, state in self.tuples[:, :2].tolist():
            if state >= len(topology.entries.get(phone, ())) - 1:
                raise FormatError(f"the topology has no state {state} of phone {phone}; use the model's own topology")
            arcs.append(topology[phone][state].transitions)
        counts = np.array([len(transitions) for transitions in arcs])
        destinations, probabilities = zip(*(arc for transitions in arcs for arc in transitions), strict=True)
        self._first = (np.cumsum(counts) - counts + 1).astype(np.int32)
        self.tuple_index = np.r_[-1, np.repeat(np.arange(len(counts)), counts)].astype(np.int32)
        self.phone, self.state, pdf, loop_pdf = np.r_[self.tuples, [(0, -1, -1, -1)]][self.tuple_index].T.astype(
            np.int32, order="C"
        )
        self.destination = np.array([0, *destinations], np.int32)
        self.is_loop = self.destination == self.state
        self.pdf = np.where(self.is_loop, loop_pdf, pdf)
        self.log_prob = np.asarray(np.log([1, *probabilities]) if log_probs is None else log_probs, np.float32)
        if self.log_prob.shape != self.pdf.shape or not np.isfinite(self.log_prob).all():
            raise FormatError(f"the model needs {len(self.pdf)} finite transition log-probabilities; write it again")
        if self.log_prob.max() > 0.01:  # more than rounding
            raise FormatError("a transition has a probability above 1; write the model again")
        self.n_ids = len(self.pdf) - 1
        self.n_pdfs = int(self.tuples[:, 2:].max()) + 1

    @classmethod
    def from_tree(cls, topology: HmmTopology, tree: ContextTree) -> "TransitionModel":
        """Make the untrained model that covers every pdf that the tree can give."""
        tuples = []
        for phone in topology.phones:
            for number, state in enumerate(topology[phone][:-1]):
                pdfs = tree.possible_pdfs(phone, state.pdf_class)
                if state.loop_class == state.pdf_class:
                    tuples += [(phone, number, pdf, pdf) for pdf in pdfs]
                else:
                    tuples += product([phone], [number], pdfs, tree.possible_pdfs(phone, state.loop_class))
        return cls(topology, tuples)

    def first_ids(self, phone: ArrayLike, state: ArrayLike, pdf: ArrayLike, loop_pdf: ArrayLike) -> NDArray[np.int32]:
        """Return the id of each tuple's first transition, or 0 if the model lacks it. The arguments broadcast.

        The k-th transition of the state in the topology has that id plus k.
        """
        columns = np.broadcast_arrays(phone, state, pdf, loop_pdf)
        sizes, keys, ids = self._index
        wanted = np.ravel_multi_index(columns, sizes, mode="clip")
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        inside = np.logical_and.reduce([column >= 0 for column in columns])
        return np.where(inside & (keys[found] == wanted), ids[found], 0).astype(np.int32)

    @cached_property
    def _index(self) -> tuple[tuple[int, ...], NDArray[np.intp], NDArray[np.int32]]:
        sizes = tuple((self.tuples.max(axis=0) + 2).tolist())  # a number that is too large is clipped to a spare one
        keys = np.asarray(np.ravel_multi_index(tuple(self.tuples.T), sizes))
        order = np.argsort(keys)
        return sizes, keys[order], self._first[order]

    @classmethod
    def read(cls, reader: KaldiReader) -> "TransitionModel":
        reader.expect("<TransitionModel>")
        topology = HmmTopology.read(reader)
        tag = reader.expect("<Triples>", "<Tuples>")
        columns = [0, 1, 2, 3 if tag == "<Tuples>" else 2]
        size = columns[-1] + 1
        tuples = reader.integers(reader.count() * size).reshape(-1, size)[:, columns]
        reader.expect("</Triples>", "</Tuples>")
        reader.expect("<LogProbs>")
        log_probs = reader.vector()
        reader.expect("</LogProbs>")
        reader.expect("</TransitionModel>")
        with reader.blamed():
            return cls(topology, tuples, log_probs)

    def write(self, writer: KaldiWriter) -> None:
        tag, size = ("Tuples", 4) if self.topology.is_chain else ("Triples", 3)
        writer.token("<TransitionModel>")
        self.topology.write(writer)
        writer.token(f"<{tag}>")
        writer.integer(len(self.tuples))
        for row in self.tuples[:, :size].tolist():
            writer.line_end()
            writer.integer(*row)
        writer.token(f"</{tag}>", "<LogProbs>")
        writer.array(self.log_prob)
        writer.token("</LogProbs>", "</TransitionModel>")
        writer.line_end()
