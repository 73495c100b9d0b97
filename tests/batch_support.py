"""A task that shows how the runner treats it. Other processes import it from here."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from wfst_asr.errors import FormatError, warn


class Summing:
    """A model whose statistics are the sum of a speaker's matrices."""

    uses_speakers, needs_audio, is_neural = True, False, False

    def speaker(self, sources):
        return sum(float(source.sum()) for source in sources)


@dataclass
class Echo:
    """Writes each id, the sum of its matrix and its speaker's; notes each start and each utterance in `folder`."""

    folder: Path
    model = None
    by_speaker: bool = False
    delay: float = 0.0
    files: tuple = ()

    def start(self):
        self._note("starts", os.getpid())
        work = Echo(self.folder, self.by_speaker, self.delay)
        work.model = Summing() if self.by_speaker else None
        return work

    def __call__(self, utterance, speaker):
        total = utterance.load().sum()
        if (trap := self.folder / f"stop-{utterance.id}").exists():
            trap.unlink()
            raise KeyboardInterrupt
        if (trap := self.folder / f"kill-{utterance.id}").exists():
            trap.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if total < 0:
            raise FormatError("it is negative")
        if total == 0:
            warn(f"{utterance.id} is empty")
        time.sleep(self.delay)
        self._note("done", f"{utterance.id}:{os.getpid()}")
        return [f"{utterance.id} {total:g} {speaker}\n"]

    def _note(self, name, text):
        with open(self.folder / name, "a") as notes:
            notes.write(f"{text}\n")

    def take_notes(self, name):
        (path := self.folder / name).touch()
        notes = path.read_text().split()
        path.unlink()
        return notes
