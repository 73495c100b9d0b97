import logging
import os

import pytest

from wfst_asr.errors import FormatError, InputWarning, warn
from wfst_asr.grammar.budget import OverBudget, within_budget

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="budgets need fork")


def test_results_warnings_progress_and_errors_come_back(caplog):
    def work():
        warn("careful")
        logging.getLogger("wfst_asr.step").warning("half way")
        return [1, 2]

    with pytest.warns(InputWarning, match="careful"):
        assert within_budget(work, seconds=5) == [1, 2]
    assert caplog.messages == ["half way"]

    def fail():
        raise FormatError("bad")

    with pytest.raises(FormatError, match=r"^bad$"):
        within_budget(fail, seconds=5)


def test_a_step_that_never_ends_is_stopped():
    with pytest.raises(OverBudget, match="did not end"):
        within_budget(lambda: any(iter(int, 1)), seconds=0.1)


def test_a_step_that_crashes_is_reported():
    with pytest.raises(OverBudget, match="crashed"):
        within_budget(os.abort, seconds=5)


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="memory is limited only on Linux")
def test_a_step_that_needs_too_much_memory_is_stopped():
    with pytest.raises(OverBudget, match="50 MB"):
        within_budget(lambda: len(bytes(500_000_000)), seconds=5, megabytes=50)
