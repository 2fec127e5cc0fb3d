"""Times Quadrille and a peer back to back on each workload, and checks results and targets."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

PEERS = Path(__file__).with_name("peers")

# For each workload, the peer and how many times as fast as it Quadrille must be.
TARGETS = {
    "hessian_cholesky_32": ("numpy", 1.0),
    "hessian_cholesky_111": ("numpy", 1.0),
    "mandelbrot": ("numba", 3.0),
}


def output(command: list[str]) -> Any:
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def time_quadrille(workload: str, threads: int) -> float:
    command = ["cargo", "bench", "--quiet", "--locked", "--bench", "workloads", "--"]
    result = output([*command, workload, f"--device=cpu,threads={threads}"])
    for name, wanted in json.loads((PEERS / "expected.json").read_text())[workload].items():
        found = result["checksum"][name]
        if not abs(found - wanted["value"]) <= wanted["tolerance"]:
            sys.exit(f"{workload}: the checksum of {name} is {found}, not {wanted['value']}")
    return float(result["median_s"])


def time_peer(peer: str, workload: str, threads: int) -> float:
    options = [f"--peer={peer}", f"--workload={workload}", f"--threads={threads}", "--json"]
    return float(output([sys.executable, str(PEERS / "run.py"), *options])[0]["median_s"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    if args.threads < 1 or args.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")

    rows, missed = [], []
    for workload, (peer, target) in TARGETS.items():
        rounds = [
            (time_quadrille(workload, args.threads), time_peer(peer, workload, args.threads))
            for _ in range(args.rounds)
        ]
        ours, theirs = (statistics.median(side) * 1e3 for side in zip(*rounds, strict=True))
        ratios = [other / own for own, other in rounds]
        ratio = statistics.median(ratios)
        rows.append(
            f"{workload:<22}{ours:7.2f} ms   {peer} {theirs:6.2f} ms   {ratio:.2f}x "
            f"({min(ratios):.2f} to {max(ratios):.2f}), target {target:g}x"
        )
        if ratio < target:
            missed.append(workload)
    print(*rows, f"missed: {', '.join(missed) or 'none'}", sep="\n")
    return 1 if missed and args.check else 0


if __name__ == "__main__":
    sys.exit(main())
