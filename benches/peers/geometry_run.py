"""Times one peer on one work of GEOMETRY.md, and again for each line of input.

The arguments are PEER WORK THREADS SECONDS.
"""

import importlib
import json
import statistics
import sys

from run import sample
from workloads import unit


def main(peer: str, work: str, threads: str, seconds: str) -> None:
    case = importlib.import_module(f"geometry_{peer}").case(work, int(threads))
    first = sample(case, 1)
    output = case.outputs()["output"]
    checksum = float(unit(0, len(output)) @ output)
    while True:
        times = [sample(case, 1)]
        while sum(times) < float(seconds):
            times.append(sample(case, 1))
        median = statistics.median(times)
        report = {"median_s": median, "cold_compile_s": first - median, "checksum": checksum}
        print(json.dumps(report), flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
