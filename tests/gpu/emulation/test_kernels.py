"""What NVRTC made of the kernels while the GPU tests ran."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SOURCES = ROOT / "crates" / "tercet" / "src"
KERNELS = [line.split() for line in Path(__file__).with_name("kernels.txt").read_text().splitlines()]
# A log-probability needn't have the CPU's bits. That kernel draws by the same functions as `pick_tokens`.
SAMPLING = [name for path, name in KERNELS if path.startswith("sampling/") and "further_tokens" not in name]

# ptxas may fuse a product and a sum unless they name their rounding.
INEXACT = re.compile(r"\b(?:fma\.\S+|\S+\.(?:approx|ftz|full)\b\S*|(?:add|sub|mul|mad)\.f(?:32|64))")


@pytest.fixture(params=["sm_70", "sm_90"])
def architecture(request):
    return request.param


def compiled(architecture, name, suffix):
    stem = re.sub("[<,]", "-", name).replace(">", "")
    return ROOT / "build" / "emulation" / architecture / f"{stem}.{suffix}"


def test_the_list_has_every_kernel():
    """The emulated driver refuses any template arguments that aren't listed."""
    sources = "".join(path.read_text() for path in SOURCES.rglob("*.cu*"))
    defined = re.findall(r"__global__ void __launch_bounds__\(.*?\) (\w+)", sources)
    assert len(defined) == sources.count("__global__")
    assert set(defined) == {name.partition("<")[0] for _, name in KERNELS}


def test_every_kernel_was_compiled_and_launched(architecture):
    assert [name for _, name in KERNELS if not compiled(architecture, name, "cubin").exists()] == []
    for _, name in KERNELS:
        assert f".target {architecture}" in compiled(architecture, name, "ptx").read_text()
        assert "warning" not in compiled(architecture, name, "log").read_text()


@pytest.mark.parametrize("name", SAMPLING)
def test_sampling_rounds_as_the_cpu_does(architecture, name):
    assert INEXACT.findall(compiled(architecture, name, "ptx").read_text()) == []


def test_the_search_finds_what_distances_ask_for(architecture):
    found = INEXACT.findall(compiled(architecture, "distance_matrix<float,8,SQUARE>", "ptx").read_text())
    assert {"fma.rn.f32", "rsqrt.approx.ftz.f32"} <= set(found)
