"""Runs checks that may abort or hang, each in a fork of one new interpreter."""

import os
import subprocess
import sys
import traceback

from cases import CASES, IS_THOROUGH, KEPT_CASES


def failures(script, **variables):
    """The lines that `script` prints, when it is run as a program."""
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"} | variables
    done = subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def sweep(check, shapes, metric_share):
    """Prints each case and shape that fails `check`. A metric gets one in `metric_share` of its own."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number, case in enumerate(CASES + KEPT_CASES):
        for place, shape in enumerate(shapes):
            share = metric_share if case.variant.keys() & {"metric", "p"} else 1
            is_wanted = all(word in f"{case} {shape}" for word in sys.argv[1:])
            if is_wanted and (IS_THOROUGH or (number + place) % share == 0):
                status = _in_a_fork(check, case, shape)
                if status:
                    print(f"{case}, {shape}: status {status}", flush=True)


def _in_a_fork(check, case, shape):
    import resource

    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        check(case, *shape)
    except BaseException as error:
        print(*traceback.format_exception_only(error), end="", flush=True)
        os._exit(1)
    os._exit(0)
