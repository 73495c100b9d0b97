"""The output that gathers cues into one subtitle file for each recording."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from wfst_asr.batch.outputs import Lines, Write, file_in
from wfst_asr.errors import FormatError
from wfst_asr.io.results import recording_of
from wfst_asr.io.subtitles import HEADERS, Cue, format_cue, lingering
from wfst_asr.io.utterance import Utterance


class Subtitles(NamedTuple):
    """It takes a JSON line of the id, the recording and the cues of each utterance."""

    path: str
    format: str
    is_folder: bool

    @classmethod
    def fitting(
        cls, path: str, format: str, utterances: Iterator[Utterance]
    ) -> tuple["Subtitles", Iterator[Utterance]]:
        """Look ahead to choose between a file and a folder. Return the output, and the utterances again."""
        seen: list[Utterance] = []
        several = False
        for utterance in utterances:
            seen.append(utterance)
            if several := recording_of(utterance)[0] != recording_of(seen[0])[0]:
                break
        is_folder = os.path.isdir(path) or path.endswith(("/", os.sep))
        if several and not is_folder and (path == "-" or path.lower().endswith(format) or os.path.exists(path)):
            raise FormatError(
                f"{seen[-1].place}: this is a second recording, and subtitles are for one; "
                "give `-o FOLDER` to have a file for each"
            )
        return cls(path, format, is_folder or several), chain(seen, utterances)

    @contextmanager
    def open(self) -> Iterator[Write]:
        # Segments come in any order. A nameless database sorts them, and spills to disk if they are many.
        with closing(sqlite3.connect("")) as store:
            store.execute("CREATE TABLE cues (recording, id, cues, PRIMARY KEY (recording, id))")

            def write(text: str) -> None:
                for id, recording, cues in map(json.loads, text.splitlines()):
                    row = recording, id, json.dumps(cues)
                    if not store.execute("INSERT OR IGNORE INTO cues VALUES (?, ?, ?)", row).rowcount:
                        raise FormatError(f"{self.path}: two utterances are called {id!r}; give each its own id")

            yield write
            rows = store.execute("SELECT recording, cues FROM cues ORDER BY recording")
            for recording, parts in groupby(rows, itemgetter(0)):
                self._save(recording, sorted(Cue(*cue) for _, cues in parts for cue in json.loads(cues)))

    def _save(self, recording: str, cues: list[Cue]) -> None:
        blocks = [format_cue(self.format, number, cue) for number, cue in enumerate(lingering(cues), 1)]
        with Lines(file_in(self.path, f"{recording}.{self.format}") if self.is_folder else self.path).open() as write:
            write(HEADERS[self.format] + "".join(blocks))
