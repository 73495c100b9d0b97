"""One run over a corpus, from its utterances to its outputs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress

from wfst_asr.batch.corpus import Corpus
from wfst_asr.batch.journal import Journal, fingerprint
from wfst_asr.batch.outputs import Output, is_folder
from wfst_asr.batch.progress import Progress
from wfst_asr.batch.work import Done, Item, Task, Work, measure_speakers, work_through
from wfst_asr.batch.workers import Workers
from wfst_asr.errors import FormatError, UnsupportedError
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
    check_paths(outputs, task, corpus)
    if corpus.is_live and scheduler:
        raise UnsupportedError("a cluster cannot read this machine's standard input; save the samples to a file")
    progress = Progress(corpus.count)
    with ExitStack() as stack:
        stack.callback(progress.clear)
        workers = stack.enter_context(closing(Workers(task, work, 1 if corpus.is_live else jobs, scheduler)))
        items = _items(corpus, utterances or corpus.read(), work, workers)
        if all(_is_replaceable(output.path) for output in outputs) and not corpus.is_live:
            journal = Journal(outputs[0], task, corpus.shard)
            stack.push(lambda error, *_: journal.close(finished=error is None))
            stack.callback(progress.clear)
            items = journal.resume(items)
            for done in journal.results():
                progress.add(done)
            progress.start()
            for name, done in workers.map(work_through, items, fingerprint):
                journal.add(name, done)
                progress.add(done)
            _write(outputs, journal.results())
        else:
            results = (done for _, done in workers.map(work_through, items, stalled=corpus.stalled))
            _write(outputs, _reported(progress, results))
    progress.summarise()
    return progress.n_failed


def check_paths(outputs: Sequence[Output], task: Task, corpus: Corpus) -> None:
    inputs = [*task.files, *corpus.inputs, corpus.utt2spk or ""]
    taken = {os.path.realpath(path) for path in inputs if os.path.isfile(path)}
    for output in outputs:
        if (real := os.path.realpath(path := output.path)) in taken:
            raise FormatError(f"{path}: this is an input or another output; give each output a path of its own")
        taken.add(real)
        if path == "-":
            continue
        check_folder(path)
        if os.path.isdir(path) and not is_folder(output):
            raise FormatError(f"{path}: this is a folder; name a file")


def _is_replaceable(path: str) -> bool:
    """What went down a pipe cannot be taken back, so a run that writes to one cannot be resumed."""
    return (
        path != "-"
        and not path.startswith(("/dev/std", "/dev/fd/"))
        and (os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path))
    )


def _items(corpus: Corpus, utterances: Iterator[Utterance], work: Work, workers: Workers) -> Iterator[Item]:
    """Give each utterance its speaker's statistics, which the workers gather a few speakers ahead."""
    if not (work.model and work.model.uses_speakers):
        return ((utterance, None) for utterance, _ in corpus.select(utterances, by_speaker=False))
    from wfst_asr.acoustic.speakers import measured

    return measured(
        corpus.select(utterances, by_speaker=True),
        lambda groups: (speaker for _, found in workers.map(measure_speakers, groups) for speaker in found),
    )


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
