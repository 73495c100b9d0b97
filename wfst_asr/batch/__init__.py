"""Works through a corpus: in order, on all cores or a cluster, and resuming where it was interrupted."""

from wfst_asr.batch.inputs import Inputs
from wfst_asr.batch.runner import Runner
from wfst_asr.batch.work import Task, Work

__all__ = ["Inputs", "Runner", "Task", "Work"]
