"""Looks for spills and local memory in Quadrille's GPU code, by what the vendors' tools say. It needs no GPU."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sides import built

# Each has a twin of the same name.
WORKLOADS = [
    "saxpy",
    "reduce",
    "stencil",
    "nbody",
    "delay_buffer",
    "xpbd_chain",
    "quadrotor",
    "mpm",
    "mandelbrot",
    "transcendental",
]
HESSIANS = ["hessian_cholesky_32", "hessian_cholesky_111", "hessian_cholesky_111/tiled"]
# What `fast_math` allows. Unlike `--use_fast_math`, it keeps denormals.
FAST_MATH = ["--fmad=true", "--prec-div=false", "--prec-sqrt=false"]
SOURCE = Path(__file__).with_name("twins.cu")


def tools() -> Path:
    """Returns the folder of NVIDIA's tools, which the scripts install."""
    return next(
        (SOURCE.parents[1] / ".tools/nvcc").glob("lib/*/site-packages/nvidia/*/bin/nvcc")
    ).parent


def run(tool: str, *arguments: str | Path) -> str:
    folder = tools()
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    return subprocess.run(
        [folder / tool, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=True,
        env=env,
    ).stdout


def dump(target: str, workload: str, folder: Path) -> Path:
    folder /= f"{target}-{workload.replace('/', '-')}"
    subprocess.run(
        [built("workloads"), f"--plan={target}", workload],
        stdout=subprocess.DEVNULL,
        check=True,
        env=os.environ | {"QUADRILLE_DUMP": str(folder)},
    )
    return folder


def most(pattern: str, text: str) -> int:
    return max(map(int, re.findall(pattern, text)))


def compare() -> list[str]:
    """Prints the most that any stage of each workload takes, and returns the targets that are missed."""
    missed = []
    print(
        f"\n{'With bounds checks':28}{'sm_90: registers':>17}{'spilled':>9}{'local':>7}{'scratch: gfx942':>17}{'gfx1100':>9}"
    )
    with tempfile.TemporaryDirectory() as name:
        for workload in WORKLOADS + HESSIANS:
            report = "".join(
                run("ptxas", "-v", "-arch=sm_90", "-o", os.devnull, ptx)
                for ptx in dump("sm_90", workload, Path(name)).glob("*.ptx")
            )
            registers = most(r"Used (\d+) registers", report)
            sizes = [most(r"(\d+) bytes spill", report), most(r"(\d+) bytes stack frame", report)]
            for target in ("gfx942", "gfx1100"):
                code = "".join(
                    path.read_text() for path in dump(target, workload, Path(name)).glob("*.s")
                )
                sizes.append(most(r"\.private_segment_fixed_size:\s+(\d+)", code))
            print(f"{workload:28}{registers:17}{sizes[0]:9}{sizes[1]:7}{sizes[2]:17}{sizes[3]:9}")
            missed += [f"local memory in {workload}"] * any(sizes)
    return missed


def build_for_cards(folder: Path) -> None:
    """Builds the twins and CUB's algorithms for every GPU. They take minutes, so they are kept until their source changes."""
    kept = SOURCE.parents[1] / ".tools/nvcc"
    library = ["-O2", "-shared", "-Xcompiler", "-fPIC", "-L", str(tools().with_name("lib"))]
    for source, name, flags in [
        (SOURCE, "twins.fatbin", ["-fatbin", *FAST_MATH]),
        (SOURCE.with_name("cub.cu"), "cub.so", library),
    ]:
        newest = max(path.stat().st_mtime for path in (source, kept / "installed.txt"))
        if not (kept / name).exists() or (kept / name).stat().st_mtime < newest:
            run("nvcc", "-arch=all-major", *flags, "-o", kept / name, source)
        shutil.copy(kept / name, folder)


if __name__ == "__main__":
    build_for_cards(Path(sys.argv[1]))
