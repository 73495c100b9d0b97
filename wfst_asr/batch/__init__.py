"""Works through a corpus: in order, on all cores or a cluster, and resuming where it was interrupted."""

from wfst_asr.batch.corpus import Corpus, Shard
from wfst_asr.batch.outputs import Files, Lines, Output
from wfst_asr.batch.runner import run
from wfst_asr.batch.work import Task, Work

__all__ = ["Corpus", "Files", "Lines", "Output", "Shard", "Task", "Work", "run"]
