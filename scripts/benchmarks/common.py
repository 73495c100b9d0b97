"""Where the benchmarks find their data, and how they measure."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("WFST_ASR_SHARED", ROOT.parent / "shared"))
DATA = SHARED / "data"
BASELINES = SHARED / "baselines"
WORK = Path(os.environ.get("WFST_ASR_WORK", ROOT / "build" / "benchmarks"))  # keeps graphs between runs
WORK.mkdir(parents=True, exist_ok=True)
WFST_ASR = (sys.executable, "-m", "wfst_asr", "--quiet")


class Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_mb: float  # of the largest single process


def run(*command: Any, **options: Any) -> Usage:
    """Run a program and return what it and its children used."""
    began = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024)


def clock(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return what `work` returns, and the processor seconds that it took."""
    began = time.process_time()
    return work(), time.process_time() - began


def report(**row: Any) -> None:
    """Print one measurement as a line of JSON."""
    print(json.dumps({k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in row.items()}), flush=True)
