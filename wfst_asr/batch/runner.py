"""One run over a corpus, from its utterances to its outputs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, tee

from wfst_asr.batch.corpus import Corpus, Group
from wfst_asr.batch.journal import Journal, fingerprint
from wfst_asr.batch.outputs import Output
from wfst_asr.batch.progress import Progress
from wfst_asr.batch.work import Done, Item, Task, Work, measure_speakers, work_through
from wfst_asr.batch.workers import Workers
from wfst_asr.errors import FormatError
from wfst_asr.io.files import check_folder
from wfst_asr.io.utterance import Utterance


def run(
    task: Task,
    work: Work,
    corpus: Corpus,
    outputs: Sequence[Output],
    jobs: int | None = None,
    scheduler: str | None = None,
    utterances: Iterator[Utterance] | None = None,
) -> int:
    """Write what `work`, which `task` started, makes of each utterance. Return how many failed.

    Give `utterances` if the reading of the corpus has begun already.
    """
    paths = [output.path for output in outputs]
    _check_paths(paths, [*task.files, *corpus.inputs])
    pairs = corpus.select(utterances or corpus.read(), bool(work.model and work.model.uses_speakers))
    progress = Progress(corpus.count)
    with ExitStack() as stack:
        stack.callback(progress.clear)
        workers = stack.enter_context(closing(Workers(task, work, jobs, scheduler)))
        items = _with_speakers(workers, pairs) if work.model and work.model.uses_speakers else pairs
        if all(map(_is_replaceable, paths)):
            journal = Journal(paths[0], task)
            stack.push(lambda error, *_: journal.close(finished=error is None))
            items = journal.resume(items)
            for done in journal.results():
                progress.add(done)
            progress.start()
            for name, done in workers.map(work_through, items, fingerprint):
                journal.add(name, done)
                progress.add(done)
            _write(outputs, journal.results())
        else:
            _write(outputs, _reported(progress, (done for _, done in workers.map(work_through, items))))
    progress.summarise()
    return progress.n_failed


def _check_paths(outputs: list[str], inputs: list[str]) -> None:
    taken = {os.path.realpath(path) for path in inputs if os.path.isfile(path)}
    for path in outputs:
        if (real := os.path.realpath(path)) in taken:
            raise FormatError(f"{path}: this is an input or another output; give each output a path of its own")
        taken.add(real)
        if path != "-":
            check_folder(path)


def _is_replaceable(path: str) -> bool:
    """What went down a pipe cannot be taken back, so a run that writes to one cannot be resumed."""
    return (
        path != "-"
        and not path.startswith("/dev/")
        and (os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path))
    )


def _with_speakers(workers: Workers, pairs: Iterator[tuple[Utterance, Group | None]]) -> Iterator[Item]:
    """Give each utterance its speaker's statistics, which the workers gather a few speakers ahead."""

    def distinct(pairs: Iterable[tuple[Utterance, Group | None]]) -> Iterator[Group]:
        met: set[int] = set()
        for utterance, group in pairs:
            if group:
                if id(group) not in met:
                    met.add(id(group))
                    yield group
                if utterance is group[-1]:
                    met.remove(id(group))

    for utterance, group in pairs:
        if group:
            break
        yield utterance, None
    else:
        return
    ahead, behind = tee(chain([(utterance, group)], pairs))
    speakers = chain.from_iterable(found for _, found in workers.map(measure_speakers, distinct(ahead)))
    known = {}
    for utterance, group in behind:
        if group and id(group) not in known:
            known[id(group)] = next(speakers), group
        yield utterance, known[id(group)][0] if group else None
        if group and utterance is group[-1]:
            del known[id(group)]


def _reported(progress: Progress, results: Iterable[Done]) -> Iterator[Done]:
    for done in results:
        progress.clear()
        yield done
        progress.add(done)


class _AllFailed(Exception):
    """Leaves the outputs as they were."""


def _write(outputs: Sequence[Output], results: Iterable[Done]) -> None:
    n_done = n_failed = 0
    with suppress(_AllFailed), ExitStack() as stack:
        writers = [stack.enter_context(output.open()) for output in outputs]
        for done in results:
            n_done, n_failed = n_done + done.n_utterances, n_failed + len(done.errors)
            for write, text in zip(writers, done.texts, strict=False):
                write(text)
        if n_failed == n_done > 0:
            raise _AllFailed
