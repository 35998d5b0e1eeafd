"""`tilewise mean` and `tilewise var`."""

import numpy as np
import pytest

from support.data import random_array
from support.statistics import assert_statistic
from tilewise.cli import main

pytestmark = pytest.mark.usefixtures("in_a_folder_with_little_memory")


def test_files_larger_than_memory(capsys):
    x = random_array((20000, 3), "float64") + 1e8
    x[5, 1] = np.nan
    np.save("x.npy", x)
    assert main(["var", "x.npy", "--axis=0", "--correction=1", "--skip-nan", "-o", "v.npy"]) == 0
    assert_statistic(np.load("v.npy"), "var", x, 0, correction=1, skip_nan=True)
    assert main(["mean", "x.npy", "--skip-nan", "--precision=exact"]) == 0
    printed = np.float64(capsys.readouterr().out)
    assert_statistic(printed, "mean", x, skip_nan=True, precision="exact")


def test_only_an_overflow_is_called_one(capsys):
    np.save("x.npy", np.float16([-300, 300]))
    assert main(["var", "x.npy", "--correction=2"]) == 0
    assert tuple(capsys.readouterr()) == ("nan\n", "")
    assert main(["var", "x.npy"]) == 0
    assert "--dtype float32" in capsys.readouterr().err
