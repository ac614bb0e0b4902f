"""Makes the most of a short stay on a GPU: a smoke test of every kernel, the races, the other tests, and
compute-sanitizer.

It needs only PyTorch, NumPy and tercet's wheel. It goes on past a failure, and saves as it goes.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
SMOKE = (HERE / "smoke.txt").read_text().splitlines()
MACHINE = """
import sys, tercet
print(sys.version, tercet.info(), sep="\\n", flush=True)
import torch
print("PyTorch", torch.__version__, "for CUDA", torch.version.cuda, torch.cuda.get_device_properties(0))
"""


class Stay:
    def __init__(self, out, minutes, package, tests):
        self.out, self.end, self.tests, self.has_failed = out, time.monotonic() + 60 * minutes, tests, False
        (out / "kernels").mkdir(parents=True)
        paths = os.pathsep.join(filter(None, [package, os.environ.get("PYTHONPATH")]))
        own = {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1", "TERCET_CUDA_DUMP": str(out / "kernels")}
        self.environment = os.environ | own

    def deadline(self, share):
        """After a share of the time that is left."""
        return time.monotonic() + share * (self.end - time.monotonic())

    def report(self, line, has_failed=False):
        self.has_failed |= has_failed
        print(line, flush=True)
        with (self.out / "summary.txt").open("a") as summary:
            print(line, file=summary)

    def run(self, name, command, deadline):
        """The exit status, or None if time ran out."""
        with (self.out / f"{name}.log").open("a") as log:
            child = subprocess.Popen(
                command, stdout=log, stderr=log, env=self.environment, start_new_session=True
            )
            try:
                return child.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                return None
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)
                    child.wait()

    def script(self, name, share, *arguments):
        status = self.run(name, [sys.executable, *arguments], self.deadline(share))
        outcome = {0: "done", None: "out of time"}.get(status, "FAILED")
        self.report(f"{name}: {outcome}; see {name}.log", outcome == "FAILED")

    def test(self, name, share, patterns=(), wrapper=(), earlier=""):
        """Gives a journal of those that ended. Those in `earlier`, another such, aren't run again."""
        journal, deadline, statuses = self.out / f"{name}.txt", self.deadline(share), []
        journal.write_text(earlier)
        command = [*wrapper, sys.executable, HERE / "runner.py", self.tests, journal, *patterns]
        while True:
            before = journal.read_text().count("started ")
            statuses.append(self.run(name, command, deadline))
            if statuses[-1] in (0, None) or journal.read_text().count("started ") == before:
                break
        lines = [line.split(" ", 1) for line in journal.read_text().removeprefix(earlier).splitlines()]
        outcomes = {test: "CRASHED" if outcome == "started" else outcome for outcome, test in lines}
        if statuses[-1] is None and lines and lines[-1][0] == "started":
            outcomes[lines[-1][1]] = "cut off"
        counts = [f"{count} {outcome}" for outcome, count in Counter(outcomes.values()).items()]
        counts += ["out of time"] * (statuses[-1] is None) + ["ended with an error"] * any(statuses)
        self.report(f"{name}: {', '.join(counts) or 'none found'}; see {name}.log", any(statuses))
        for test, outcome in outcomes.items():
            if outcome not in ("passed", "skipped"):
                self.report(f"    {outcome} {test}", outcome.isupper())
        return "".join(f"{outcome} {test}\n" for test, outcome in outcomes.items() if outcome != "cut off")

    def report_kernels(self):
        names = [
            line.split()[1] for line in (HERE.parent / "emulation" / "kernels.txt").read_text().splitlines()
        ]
        compiled = {path.stem for path in (self.out / "kernels").glob("*.cubin")}
        missed = [name for name in names if re.sub("[<,]", "-", name).replace(">", "") not in compiled]
        self.report(f"kernels: {len(names) - len(missed)} of {len(names)} launched")
        for name in missed:
            self.report(f"    MISSED {name}", True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", type=Path, help="by default, the tercet that is installed")
    parser.add_argument("--minutes", type=float, default=8, help="the time budget (default: 8)")
    default = ROOT / "build" / time.strftime("gpu-%Y%m%d-%H%M%S")
    parser.add_argument("--out", type=Path, default=default, help="a new folder (default: in build)")
    parser.add_argument("--tests", type=Path, default=HERE.parent, help="the folder of tests")
    given = parser.parse_args()
    if given.out.exists() and any(given.out.iterdir()):
        parser.error(f"{given.out} is not empty")
    if given.wheel and not zipfile.is_zipfile(given.wheel):
        parser.error(f"{given.wheel} is not a wheel")

    with tempfile.TemporaryDirectory() as package:
        if given.wheel:
            shutil.unpack_archive(given.wheel, package, "zip")
        stay = Stay(given.out.resolve(), given.minutes, package, given.tests.resolve())
        sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        stay.report(f"saving to {stay.out}")
        stay.script("machine", 0.15, "-c", MACHINE)
        smoked = stay.test("smoke", 0.5, SMOKE)
        stay.report_kernels()
        stay.script("races", 0.4, ROOT / "benchmarks" / "gpu.py")
        stay.test("tests", 0.65 if sanitizer else 1, earlier=smoked)
        # With PyTorch's cache, an overrun would land in memory that the process owns. Graphs need it.
        stay.environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        for tool, share in [("memcheck", 0.5), ("racecheck", 1)] if sanitizer else []:
            stay.test(
                tool,
                share,
                [line for line in SMOKE if "Captured" not in line],
                [sanitizer, "--tool", tool, "--error-exitcode", "1"],
            )
        if not sanitizer:
            stay.report("compute-sanitizer: not found")
    sys.exit(stay.has_failed)


main()
