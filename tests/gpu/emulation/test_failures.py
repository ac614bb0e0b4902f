"""A broken kernel is noticed, and a missing part is named. Each case has its own process and device."""

import os
import subprocess
from ctypes.util import find_library
from pathlib import Path

import numpy as np
import pytest

import tercet

SOURCES = Path(__file__).parents[3] / "crates" / "tercet" / "src"
DEVICE = {name: value for name, value in os.environ.items() if name.startswith("TERCET_")}
NO_NAMED_NVRTC = {name: value for name, value in DEVICE.items() if name != "TERCET_NVRTC"}

DRAW = """
    import cupy
    try:
        print(tercet.multinomial(cupy.asarray(np.ones(600)), 3, False, 1).get())
    except RuntimeError as error:
        print(error)
"""
# No library can make an array without a GPU.
OPEN = """
    print(tercet.info()["gpu"])
    try:
        tercet._operators.OPERATORS["pdist"].run(np.eye(2), p=2, queue=tercet._native.Queue(0, 0, None))
    except RuntimeError as error:
        print(error)
"""


def test_a_missing_barrier_is_a_race(fresh_python):
    assert fresh_python(DRAW, **DEVICE) == str(tercet.multinomial(np.ones(600), 3, False, 1))
    lines = (SOURCES / "runtime" / "cuda" / "select.cuh").read_text().splitlines()
    after_reset = lines.index("        if (threadIdx.x == 0) count = 0;") + 1
    assert lines[after_reset].strip() == "__syncthreads();"
    printed = fresh_python(DRAW, **DEVICE, TERCET_EMULATED_SKIP=f"select.cuh:{after_reset + 1}")
    assert "ThreadSanitizer: data race" in printed
    assert "the emulated device stopped" in printed


@pytest.mark.skipif(find_library("cuda") is not None, reason="this machine has a driver")
def test_no_driver(fresh_python):
    expected = "None\nNVIDIA's driver (libcuda) was not found; install one for CUDA 12 or 13"
    assert fresh_python(OPEN, LD_LIBRARY_PATH="") == expected


def test_no_device(fresh_python):
    assert fresh_python(OPEN).startswith("None\nCUDA could not start")


def test_too_old_a_device(fresh_python):
    printed = fresh_python(DRAW, **DEVICE | {"TERCET_EMULATED_ARCHITECTURE": "61"})
    assert printed == "the GPU has compute capability 6.1, and tercet needs 7.0"


def test_too_new_a_device(fresh_python):
    printed = fresh_python(DRAW, **DEVICE | {"TERCET_EMULATED_ARCHITECTURE": "990"})
    assert printed.startswith("NVRTC could not compile select_runs<Keys> for sm_990")


@pytest.mark.skipif(find_library("nvrtc") is not None, reason="this machine has CUDA's toolkit")
def test_no_nvrtc(fresh_python):
    printed = fresh_python("\n    import sys; sys.modules['nvidia'] = None" + DRAW, **NO_NAMED_NVRTC)
    assert printed.startswith("NVRTC (libnvrtc), which compiles tercet's GPU kernels, was not found")
    assert "pip install nvidia-cuda-nvrtc" in printed


def test_a_wrong_name_for_nvrtc(fresh_python):
    printed = fresh_python(DRAW, **DEVICE | {"TERCET_NVRTC": "/no/libnvrtc.so"})
    assert "ValueError: TERCET_NVRTC must name NVRTC's library, not /no/libnvrtc.so" in printed


def test_a_toolkits_stub_is_passed_over(fresh_python, tmp_path):
    for name in ("libcuda.so", "libnvrtc.so"):
        subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / name], check=True)
    own = {
        "LD_LIBRARY_PATH": f"{tmp_path}:{os.environ['LD_LIBRARY_PATH']}",
        "TERCET_EMULATED_ARCHITECTURE": "80",
    }
    assert fresh_python(DRAW, **NO_NAMED_NVRTC | own) == str(tercet.multinomial(np.ones(600), 3, False, 1))
