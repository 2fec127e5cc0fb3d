"""Times one peer on one workload of GRADIENTS.md, and again for each line of input.

The arguments are PEER WORKLOAD THREADS SECONDS.
"""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable

from workloads import checksum

MIN_SAMPLES = 5


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_time(action: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) < MIN_SAMPLES or sum(times) < seconds:
        times.append(timed(action))
    return statistics.median(times)


def main(peer: str, workload: str, threads: str, seconds: str) -> None:
    # XLA sizes its pool from the cores that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])
    module = importlib.import_module(f"gradients_{peer}")
    module.init(int(threads))
    case = module.CASES[workload]()
    first = timed(case.gradient)
    case.gradient()
    sums = {name: checksum(values) for name, values in case.outputs().items()}
    fixed = {"checksum": sums, "bytes": case.array_bytes()}
    while True:
        median = median_time(case.gradient, float(seconds))
        report = {"median_s": median, "cold_compile_s": first - median}
        print(json.dumps(fixed | report), flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
