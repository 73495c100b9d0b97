import doctest

import numpy as np


def test_the_tutorial_prints_what_it_says(root):
    with np.printoptions():
        outcome = doctest.testfile(str(root / "docs" / "hmm-tutorial.md"), module_relative=False, encoding="utf-8")
    assert outcome.attempted > 10
    assert not outcome.failed
