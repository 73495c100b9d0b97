"""The states and transitions of each phone's HMM, in the forms that Kaldi stores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath
from wfst_asr.io.kaldi_objects import KaldiReader, reading_object
from wfst_asr.io.kaldi_writer import KaldiWriter

NO_PDF = -1
MAX_PHONE = 32767


class HmmState(NamedTuple):
    """Leaving the state emits by `pdf_class` and looping by `loop_class`; they differ only in chain models."""

    pdf_class: int
    loop_class: int
    transitions: tuple[tuple[int, float], ...]  # destination and probability


Hmm = tuple[HmmState, ...]
FINAL = HmmState(NO_PDF, NO_PDF, ())


@dataclass(frozen=True)
class HmmTopology:
    """An HMM for each phone id. It starts in state 0 and ends in its last state, which is `FINAL`."""

    entries: Mapping[int, Hmm]

    def __post_init__(self) -> None:
        if not self.entries or not 0 < min(self.entries) <= max(self.entries) <= MAX_PHONE:
            raise FormatError(f"a topology needs phones, with ids from 1 to {MAX_PHONE}; renumber them")
        for hmm, phones in self._groups().items():
            if fault := _fault(hmm):
                raise FormatError(f"the HMM of phone {phones[0]} {fault}; correct the topology")

    def __getitem__(self, phone: int) -> Hmm:
        return self.entries[phone]

    @property
    def phones(self) -> list[int]:
        return sorted(self.entries)

    @property
    def is_chain(self) -> bool:
        return any(state.pdf_class != state.loop_class for hmm in self.entries.values() for state in hmm)

    def _groups(self) -> dict[Hmm, list[int]]:
        groups: dict[Hmm, list[int]] = {}
        for phone in self.phones:
            groups.setdefault(self[phone], []).append(phone)
        return groups

    @classmethod
    def load(cls, path: StrPath) -> "HmmTopology":
        """Read a Kaldi `topo` file."""
        with reading_object(path) as reader:
            return cls.read(reader)

    @classmethod
    def read(cls, reader: KaldiReader) -> "HmmTopology":
        reader.expect("<Topology>")
        entries = _read_binary(reader) if reader.binary else _read_text(reader)
        with reader.blamed():
            return cls(entries)

    def write(self, writer: KaldiWriter) -> None:
        writer.token("<Topology>")
        (_write_binary if writer.binary else _write_text)(writer, self._groups(), self.is_chain)
        writer.token("</Topology>")
        writer.line_end()


def _fault(hmm: Hmm) -> str | None:
    if len(hmm) < 2 or hmm[-1] != FINAL:
        return "does not end in a state with no pdf class and no transitions"
    if any(min(state.pdf_class, state.loop_class) < 0 or not state.transitions for state in hmm[:-1]):
        return "has a state before the last that emits nothing or has no transitions"
    if not all(0 <= to < len(hmm) and 0 < p < float("inf") for state in hmm for to, p in state.transitions):
        return "has a transition to no state, or one whose probability is not positive"
    return None


def _read_binary(reader: KaldiReader) -> dict[int, Hmm]:
    phones, index = reader.integer_list().tolist(), reader.integer_list().tolist()
    count = reader.integer()
    chain = count == -1

    def state() -> HmmState:
        pdf_class = reader.integer()
        loop_class = reader.integer() if chain else pdf_class
        return HmmState(pdf_class, loop_class, tuple((reader.integer(), reader.real()) for _ in range(reader.count())))

    hmms = [tuple(state() for _ in range(reader.count())) for _ in range(reader.count() if chain else count)]
    reader.expect("</Topology>")
    if not all(0 <= phone < len(index) and 0 <= index[phone] < len(hmms) for phone in phones):
        raise reader.error("a phone of the topology has no HMM")
    return {phone: hmms[index[phone]] for phone in phones}


def _read_text(reader: KaldiReader) -> dict[int, Hmm]:
    entries: dict[int, Hmm] = {}
    while reader.expect("<TopologyEntry>", "</Topology>") == "<TopologyEntry>":
        reader.expect("<ForPhones>")
        phones = [reader.parse_integer(token) for token in iter(reader.token, "</ForPhones>")]
        states: list[HmmState] = []
        while reader.expect("<State>", "</TopologyEntry>") == "<State>":
            reader.expect(str(len(states)))
            states.append(_read_text_state(reader))
        if repeated := entries.keys() & phones:
            raise reader.error(f"phone {min(repeated)} has two HMMs", "list it once")
        entries |= dict.fromkeys(phones, tuple(states))
    return entries


def _read_text_state(reader: KaldiReader) -> HmmState:
    pdf_class = loop_class = NO_PDF
    transitions = []
    while True:
        match reader.expect("<PdfClass>", "<ForwardPdfClass>", "<SelfLoopPdfClass>", "<Transition>", "</State>"):
            case "<PdfClass>":
                pdf_class = loop_class = reader.integer()
            case "<ForwardPdfClass>":
                pdf_class = reader.integer()
            case "<SelfLoopPdfClass>":
                loop_class = reader.integer()
            case "<Transition>":
                transitions.append((reader.integer(), reader.real()))
            case _:
                return HmmState(pdf_class, loop_class, tuple(transitions))


def _write_binary(writer: KaldiWriter, groups: dict[Hmm, list[int]], chain: bool) -> None:
    index = {phone: number for number, phones in enumerate(groups.values()) for phone in phones}
    writer.integer_list(sorted(index))
    writer.integer_list(index.get(phone, -1) for phone in range(max(index) + 1))
    writer.integer(*[-1] * chain, len(groups))
    for hmm in groups:
        writer.integer(len(hmm))
        for state in hmm:
            writer.integer(state.pdf_class, *[state.loop_class] * chain, len(state.transitions))
            for destination, probability in state.transitions:
                writer.integer(destination)
                writer.real(probability)


def _write_text(writer: KaldiWriter, groups: dict[Hmm, list[int]], chain: bool) -> None:
    for hmm, phones in groups.items():
        writer.token("\n<TopologyEntry>\n<ForPhones>", *phones, "</ForPhones>")
        for number, state in enumerate(hmm):
            writer.token("\n<State>", number)
            if state != FINAL and chain:
                writer.token("<ForwardPdfClass>", state.pdf_class, "<SelfLoopPdfClass>", state.loop_class)
            elif state != FINAL:
                writer.token("<PdfClass>", state.pdf_class)
            for transition in state.transitions:
                writer.token("<Transition>", *transition)
            writer.token("</State>")
        writer.token("\n</TopologyEntry>")
    writer.line_end()
