"""The bring-up command, on tests that go wrong in each way."""

import subprocess
import sys
from pathlib import Path

COMMAND = Path(__file__).parents[1] / "bring_up"
CONFTEST = """
import pytest
collect_ignore, state = [], {"works": True}

def require_working_device():
    assert state["works"]

@pytest.fixture(params=[1, 2], ids=str)
def device(request):
    return state | {"number": request.param, "ruin": state.clear}
"""
TESTS = """
import os, time, pytest

@pytest.mark.parametrize(("a", "b"), [(1, 1), (1, 2)])
class TestPairs:
    def test_equal(self, a, b):
        assert a == b

def test_crash():
    os.abort()

def test_ruin(device):
    if device["number"] == 1:
        device["ruin"]()
        raise RuntimeError
    assert device["works"]

def test_no_error():
    with pytest.raises(ValueError):
        pass

def test_skip():
    pytest.importorskip("no_such_package")
"""


def bring_up(folder, tests, minutes):
    (folder / "gpu").mkdir()
    for path, text in [("conftest.py", ""), ("gpu/conftest.py", CONFTEST), ("gpu/test_it.py", tests)]:
        (folder / path).write_text(text)
    options = "--tests", folder / "gpu", "--out", folder / "out", "--minutes", str(minutes)
    done = subprocess.run([sys.executable, COMMAND, *options], capture_output=True, text=True, timeout=120)
    assert done.stdout == (folder / "out" / "summary.txt").read_text()
    return done


def test_it_goes_on_past_every_failure(tmp_path):
    done = bring_up(tmp_path, TESTS, 8)
    assert done.returncode == 1
    assert "tests: 2 passed, 3 FAILED, 1 CRASHED, 1 skipped" in done.stdout
    assert "FAILED test_it.TestPairs.test_equal(1-2)" in done.stdout
    assert "CRASHED test_it.test_crash()" in done.stdout
    assert "MISSED gather" in done.stdout
    assert "assert a == b" in (tmp_path / "out" / "tests.log").read_text()


def test_it_keeps_to_its_budget(tmp_path):
    done = bring_up(tmp_path, "import time\ndef test_hang():\n    time.sleep(1000)", 0.05)
    assert "out of time; see tests.log" in done.stdout
    assert ("cut off test_it.test_hang()" in done.stdout) == (
        "started" in (tmp_path / "out" / "tests.txt").read_text()
    )
