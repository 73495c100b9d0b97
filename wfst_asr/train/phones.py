"""The phones that a lexicon calls for, and the HMM of each."""

from dataclasses import dataclass

from wfst_asr.hmm.topology import FINAL, Hmm, HmmState, HmmTopology
from wfst_asr.lexicon import Lexicon, PhoneSet
from wfst_asr.lexicon.phones import NOISES, without_stress

_MARKS = ("_B", "_E", "_I", "_S")  # first, last, inside and only phone of a word


def _hmm(*destinations: dict[int, float]) -> Hmm:
    return (*(HmmState(state, state, tuple(moves.items())) for state, moves in enumerate(destinations)), FINAL)


# Training relies on this: a state's pdf class is its number, and only the last emitting state leaves the phone.
_SPEECH = _hmm(*({state: 0.75, state + 1: 0.25} for state in range(3)))
_SILENCE = _hmm(dict.fromkeys(range(4), 0.25), *[dict.fromkeys(range(1, 5), 0.25)] * 3, {4: 0.75, 5: 0.25})
MOST_STATES = len(_SILENCE) - 1


@dataclass(frozen=True)
class Inventory:
    """Each phone has a form for each place in a word. A family is the forms of one sound, stressed or not."""

    phones: PhoneSet
    topology: HmmTopology
    families: dict[str, list[int]]
    traits: list[list[int]]  # the phones at each place in a word, and those with each stress
    quiet: list[int]  # silence and noise, which sound the same in any context

    @classmethod
    def of(cls, lexicon: Lexicon) -> "Inventory":
        sounds = sorted({phone[:-2] if phone.endswith(_MARKS) else phone for phone in lexicon.phones} - {""})
        found = PhoneSet(sounds).silence
        silence = "SIL" if found is None else sounds[found]
        forms = [(silence, ""), *((sound, mark) for sound in sounds if sound != silence for mark in _MARKS)]
        families: dict[str, list[int]] = {}
        traits: dict[str, list[int]] = {}
        for phone, (sound, mark) in enumerate(forms, 1):
            families.setdefault(family := without_stress(sound), []).append(phone)
            for trait in filter(None, (mark, sound.removeprefix(family))):
                traits.setdefault(trait, []).append(phone)
        quiet = [p for name, family in families.items() if name == silence or name.upper() in NOISES for p in family]
        topology = HmmTopology({phone: _SILENCE if phone in quiet else _SPEECH for phone in range(1, len(forms) + 1)})
        edges = [traits.get(mark, []) + traits.get("_S", []) for mark in ("_B", "_E")]
        names = ["<eps>", *(sound + mark for sound, mark in forms)]
        return cls(PhoneSet(names, silence), topology, families, [*traits.values(), *edges], quiet)

    @property
    def silence(self) -> int:
        return self.quiet[0]

    def n_states(self, phone: int) -> int:
        return len(self.topology[phone]) - 1
