"""Times one peer on one workload, and again for each line of input: PEER WORKLOAD THREADS SECONDS."""

import importlib
import json
import statistics
import sys
import time
from pathlib import Path

from run import sample
from workloads import ITERATIONS, checksum


def main(peer: str, workload: str, threads: str, seconds: str) -> None:
    module = importlib.import_module(f"peer_{peer}")
    module.init(int(threads))
    case, iterations = module.CASES[workload](), ITERATIONS[workload]
    first = sample(case, 1)
    sample(case, iterations)
    sums = {name: checksum(values) for name, values in case.outputs().items()}
    for name, wanted in json.loads(Path(__file__).with_name("expected.json").read_text())[
        workload
    ].items():
        if not abs(sums[name] - wanted["value"]) <= wanted["tolerance"]:
            sys.exit(
                f"{workload} in {peer}: the checksum of {name} is {sums[name]}, not {wanted['value']}"
            )
    while True:
        times: list[float] = []
        deadline = time.perf_counter() + float(seconds)
        while len(times) < 3 or time.perf_counter() < deadline:
            times.append(sample(case, iterations))
        median = statistics.median(times)
        print(json.dumps({"median_s": median, "cold_compile_s": first - median}), flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
