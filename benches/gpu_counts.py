"""Runs Quadrille's PTX and nvcc's through the stand-in for CUDA, and compares what they execute.

These are counts, and not times. The stand-in is no hardware.
"""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpu_code
from sides import built

WORKLOADS = [*gpu_code.WORKLOADS, "hessian_cholesky_111/tiled"]
# The most that Quadrille may execute, as a multiple of what the twin does.
SECTORS = 1.05
INSTRUCTIONS = {"fast": 1.2, "unchecked": 1.05}
LENGTH = 1 << 20
# The least bytes that each algorithm can move for an element, and the most that it may as a multiple of that.
LEAST_BYTES = {"sum": 4, "scan": 8, "scan of floats": 8}
BYTES = 1.1

Counts = dict[str, dict[str, int]]


def stand_in(folder: Path) -> dict[str, str]:
    """Builds the stand-in, and returns the environment in which programs find it."""
    command = ["cargo", "build", "--quiet", "--release", "--locked"]
    subprocess.run([*command, "--package", "quadrille-stand-in-cuda"], check=True)
    library = Path(os.environ.get("CARGO_TARGET_DIR", "target"), "release/libstand_in_cuda.so")
    for name in ("libcuda.so", "libcuda.so.1"):
        (folder / name).symlink_to(library.resolve())
    return os.environ | {
        "LD_LIBRARY_PATH": str(folder),
        "STAND_IN_CUDA_DRIVER": "13050",
        "QUADRILLE_DEVICE": "cuda",
    }


def count(command: list[str], env: dict[str, str]) -> Counts:
    output = subprocess.run(
        [*command, "--count"], stdout=subprocess.PIPE, text=True, check=True, env=env
    ).stdout
    reports = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {report.pop("workload"): report for report in reports}


def judge(name: str, ratio: float, most: float, missed: list[str]) -> str:
    missed += [name] * (ratio > most)
    return f"{ratio:9.2f}x{'!' if ratio > most else ' '}"


def compare() -> list[str]:
    """Prints the comparison, and returns the targets that are missed."""
    workloads = [built("workloads"), "--device=cuda"]
    algorithms = [built("algorithms"), str(LENGTH)]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as pool:
        env = stand_in(Path(name))
        twins = Path(name, "twins.ptx")
        gpu_code.run(
            "nvcc", "-ptx", "-arch=sm_90", *gpu_code.FAST_MATH, "-o", twins, gpu_code.SOURCE
        )
        jobs = {
            workload: [
                pool.submit(count, [*workloads, workload, flag], env)
                for flag in (f"--twins={twins}", "--mode=unchecked")
            ]
            for workload in WORKLOADS
        }
        of_algorithms = pool.submit(count, algorithms, env)
        missed: list[str] = []
        print(
            f"\n{'Counts, not times':28}{'instructions: twin':>19}{'checked':>10} {'unchecked':>10} "
            f"{'sectors: twin':>15}{'moved':>10} {'requested':>10}"
            f"{'bank conflicts':>20}{'atomics':>20}{'launches':>10}"
        )
        for workload, (first, second) in jobs.items():
            twin = first.result()[f"{workload}/twin"]
            own = {"fast": first.result()[workload], "unchecked": second.result()[workload]}
            row = f"{workload:28}{twin['instructions']:19}"
            for mode, most in INSTRUCTIONS.items():
                ratio = own[mode]["instructions"] / twin["instructions"]
                row += judge(f"instructions of {workload}, {mode}", ratio, most, missed)
            ratio = own["fast"]["sectors_moved"] / twin["sectors_moved"]
            row += f"{twin['sectors_moved']:15}"
            row += judge(f"sectors of {workload}", ratio, SECTORS, missed)
            row += f"{own['fast']['sectors_requested'] / twin['sectors_requested']:9.2f}x"
            for what, width in (("bank_conflicts", 20), ("atomics", 20), ("launches", 10)):
                row += f"{own['fast'][what]} / {twin[what]}".rjust(width)
            print(row, flush=True)
        print(
            f"\n{f'For each of {LENGTH} elements':32}{'instructions':>13}{'bytes':>8}{'of the least':>14}  launches"
        )
        for algorithm, found in of_algorithms.result().items():
            if algorithm.startswith("hash grid"):
                continue
            moved = 32 * found["sectors_moved"] / LENGTH
            least = LEAST_BYTES.get(algorithm)
            ratio_text = (
                judge(f"bytes of {algorithm}", moved / least, BYTES, missed) if least else ""
            )
            print(
                f"{algorithm:32}{found['instructions'] / LENGTH:13.1f}{moved:8.2f}{ratio_text:>15}{found['launches']:9}"
            )
    return missed
