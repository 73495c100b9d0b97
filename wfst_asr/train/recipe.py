"""From a data folder and a lexicon to a model folder."""

import json
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.gmm_model import GmmModel
from wfst_asr.cores import usable_cores
from wfst_asr.errors import FormatError, warn
from wfst_asr.io.files import StrPath, writing
from wfst_asr.lexicon import Lexicon, read_lexicon
from wfst_asr.train.data_folder import DataFolder, LexiconLookup
from wfst_asr.train.phones import Inventory
from wfst_asr.train.stages import Trainer, default_sizes

STAGES = ("mono", "tri", "lda", "sat", "mmi")
VERSION = 1
RECORD = "training.json"
SKIPPED = "skipped.txt"

log = logging.getLogger(__name__)

_SHOWN = 5


def train(
    data: StrPath,
    lexicon: StrPath | Lexicon,
    output: StrPath,
    *,
    stages: Sequence[str] = STAGES,
    pdfs: int | None = None,
    gaussians: int | None = None,
    front_end: StrPath | None = None,
    jobs: int | None = None,
    allow_commands: bool = False,
    encoding: str = "utf-8",
) -> dict[str, str]:
    """Train a model into the folder `output`. Return, by id, why each skipped utterance was skipped.

    A stage that `output` already holds, for the same data and options, is not trained again.
    """
    if list(stages) != [name for name in STAGES if name in stages or name == "mono"]:
        raise FormatError(
            f"cannot run the stages {','.join(stages)}; take mono and any of the rest, in the order {','.join(STAGES)}"
        )
    lexicon = lexicon if isinstance(lexicon, Lexicon) else read_lexicon(lexicon, encoding)
    inventory, output = Inventory.of(lexicon), Path(output)
    lookup = LexiconLookup(lexicon, inventory.phones)
    given_front_end = None if front_end is None else FrontEnd.load(Path(front_end))
    folder = DataFolder(Path(data), lookup, inventory.silence, given_front_end, encoding, allow_commands)
    with _workspace(output) as (record, scratch), threadpool_limits(1):
        corpus = folder.read(scratch, jobs or usable_cores())
        n_utterances = sum(len(shard.ids) for shard in corpus.shards)
        log.info("Training on %s utterances, %s frames", f"{n_utterances:,}", f"{corpus.n_frames:,}")
        _warn_of_words(lookup.unknown, lexicon.source)
        _warn_of_phones(inventory, lookup)
        sizes = default_sizes(corpus.n_frames)
        trainer = Trainer(corpus, inventory, folder.front_end, pdfs or sizes[0], gaussians or sizes[1])
        options = trainer.n_pdfs, trainer.n_gaussians, folder.front_end and folder.front_end.options
        folder.digest.update(repr((version("wfst-asr"), inventory.phones.names, options)).encode())
        skipped = folder.skipped | _run(trainer, stages, output, record, folder.digest.hexdigest())
    GmmModel.load(output / "stages" / stages[-1]).save(output)
    _report(skipped, output / SKIPPED)
    return skipped


def _run(trainer: Trainer, stages: Sequence[str], output: Path, record: dict[str, Any], digest: str) -> dict[str, str]:
    """Run the stages that the record lacks. Return the utterances that could not be aligned."""
    done = []
    for name, stage in zip(stages, record["stages"] if record.get("digest") == digest else [], strict=False):
        if stage["name"] != name or not (output / "stages" / name / "final.mdl").is_file():
            break
        done.append(stage)
    if done:
        log.info("Resuming after the stage %s", done[-1]["name"])
        trainer.corpus.leave_out(done[-1]["left_out"])
    for name in stages[len(done) :]:
        # Each stage begins from what is on disk, so that an interruption makes no difference to the result.
        previous = GmmModel.load(output / "stages" / done[-1]["name"]) if done else None
        if previous:
            trainer.prepare(previous)
        model = getattr(trainer, name)(previous)
        if len(stages) == 1:
            trainer.prepare(model)  # to find the utterances that cannot be aligned
        _write_record(output, digest, done)
        for outdated in set(STAGES).difference(stage["name"] for stage in done):
            shutil.rmtree(output / "stages" / outdated, ignore_errors=True)
        model.save(output / "stages" / name)
        done.append({"name": name, "left_out": trainer.corpus.left_out(), "unaligned": trainer.corpus.unaligned()})
        _write_record(output, digest, done)
    return dict.fromkeys(done[-1]["unaligned"], "it could not be aligned; check the transcript") | done[-1]["left_out"]


@contextmanager
def _workspace(output: Path) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yield the record of earlier runs, and a folder for this one's shards."""
    path, record = output / RECORD, {}
    if path.is_file():
        record = _read_record(path)
    elif output.exists() and (not output.is_dir() or any(not each.name.startswith(".") for each in output.iterdir())):
        raise FormatError(f"{output}: this holds something other than a training run; choose a new or empty folder")
    output.mkdir(parents=True, exist_ok=True)
    for abandoned in output.glob(".shards-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    (scratch := output / f".shards-{os.getpid()}").mkdir()
    try:
        yield record, scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        if record["version"] != VERSION:
            raise ValueError(f"its version is {record['version']}, and this release reads {VERSION}")
        record["stages"] = [
            {"name": str(each["name"]), "left_out": dict(each["left_out"]), "unaligned": [*map(str, each["unaligned"])]}
            for each in record["stages"]
        ]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(f"{path}: cannot resume from this ({error}); train into a new folder") from error
    return record


def _write_record(output: Path, digest: str, stages: list[dict[str, Any]]) -> None:
    with writing(output / RECORD) as stream:
        stream.write(json.dumps({"version": VERSION, "digest": digest, "stages": stages}, indent=1).encode())


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")


def _warn_of_words(unknown: Counter[str], source: str) -> None:
    if unknown:
        words = [word for word, _ in unknown.most_common()]
        warn(
            f"{source} lacks {_some(words)}; each is trained as <unk> if it has that, or else its utterance is skipped"
        )


def _warn_of_phones(inventory: Inventory, lookup: LexiconLookup) -> None:
    said = lookup.phones_said() | set(inventory.quiet)
    if unheard := [name for name, family in inventory.families.items() if said.isdisjoint(family)]:
        warn(f"no transcript has the phones {_some(unheard)}, so words with them will be recognised poorly")


def _report(skipped: dict[str, str], path: Path) -> None:
    with writing(path) as stream:
        stream.writelines(f"{id} {why}\n".encode(errors="replace") for id, why in sorted(skipped.items()))
    for id, why in sorted(skipped.items())[:_SHOWN]:
        warn(f"skipped {id}: {why}")
    if len(skipped) > _SHOWN:
        warn(f"skipped {len(skipped)} utterances in all; {path} lists them")
