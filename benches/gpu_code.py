"""Compares Quadrille's GPU code with nvcc's, by what the vendors' tools say of it. It needs no GPU."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sides import built

# For each twin, its workload and the stage of Quadrille's that does the same.
TWINS = {
    "saxpy": ("saxpy", "kernel_scale_and_add_0"),
    "reduce": ("reduce", "kernel_dot_1"),
    "stencil": ("stencil", "kernel_average_0"),
    "nbody": ("nbody", "kernel_attract_0"),
    "quadrotor": ("quadrotor", "kernel_fly_0"),
    "assemble": ("hessian_cholesky_111/tiled", "kernel_tiled_0"),
    "factor": ("hessian_cholesky_111/tiled", "kernel_tiled_1"),
}
# The most that an `unchecked` kernel may have, as a multiple of its twin's.
TARGET = 1.1
# What `fast_math` allows. Unlike `--use_fast_math`, it keeps denormals.
FAST_MATH = ["--fmad=true", "--prec-div=false", "--prec-sqrt=false"]
SOURCE = Path(__file__).with_name("twins.cu")


@dataclass
class Code:
    instructions: int
    registers: int
    local_bytes: int


def tools() -> Path:
    """Returns the folder of NVIDIA's tools, which the scripts install."""
    return next(
        (SOURCE.parents[1] / ".tools/nvcc").glob("lib/*/site-packages/nvidia/*/bin/nvcc")
    ).parent


def run(tool: str, *arguments: str | Path) -> str:
    folder = tools()
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    return subprocess.run(
        [folder / tool, *arguments], stdout=subprocess.PIPE, text=True, check=True, env=env
    ).stdout


def measure(cubin: Path) -> dict[str, Code]:
    usage = re.findall(
        r"Function (\w+):\s+REG:(\d+) STACK:(\d+) SHARED:\d+ LOCAL:(\d+)",
        run("cuobjdump", "-res-usage", cubin),
    )
    listings = dict(
        text.split("\n", 1) for text in run("cuobjdump", "-sass", cubin).split("Function : ")[1:]
    )
    count = {
        name: len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?!\s|NOP)", text))
        for name, text in listings.items()
    }
    return {
        name: Code(count[name], int(registers), int(stack) + int(local))
        for name, registers, stack, local in usage
    }


def dump(target: str, mode: str, workloads: list[str], folder: Path) -> Path:
    folder /= f"{target}-{mode}"
    command = [built("workloads"), f"--plan={target}", f"--mode={mode}", *workloads]
    subprocess.run(
        command,
        stdout=subprocess.DEVNULL,
        check=True,
        env=os.environ | {"QUADRILLE_DUMP": str(folder)},
    )
    return folder


def ours(mode: str, folder: Path) -> dict[str, Code]:
    found: dict[str, Code] = {}
    for ptx in dump("sm_90", mode, [workload for workload, _ in TWINS.values()], folder).glob(
        "*.ptx"
    ):
        run("ptxas", "-arch=sm_90", "-o", ptx.with_suffix(".cubin"), ptx)
        found |= measure(ptx.with_suffix(".cubin"))
    return found


def nvidia(folder: Path) -> list[str]:
    run("nvcc", "-cubin", "-arch=sm_90", *FAST_MATH, "-o", folder / "twins.cubin", SOURCE)
    twins, unchecked, checked = (
        measure(folder / "twins.cubin"),
        ours("unchecked", folder),
        ours("fast", folder),
    )
    print(
        f"\n{'sm_90':12}{'instructions: nvcc':>19}  unchecked        checked   registers: nvcc  unchecked        checked"
    )
    missed = []
    for name, (_, stage) in TWINS.items():
        row = f"{name:12}"
        for what in ("instructions", "registers"):
            twin, own, safe = (
                getattr(code, what) for code in (twins[name], unchecked[stage], checked[stage])
            )
            row += (
                f"{twin:19}{own:11} {own / twin:4.2f}x{'!' if own > TARGET * twin else ' '}{safe:7}"
            )
            missed += [f"{what} of {name}"] * (own > TARGET * twin)
        print(row + f"   local bytes: {unchecked[stage].local_bytes}, {checked[stage].local_bytes}")
        missed += [f"local memory in {name}"] * (unchecked[stage].local_bytes > 0)
    return missed


def amd(folder: Path) -> list[str]:
    """Looks for scratch memory and compare-and-swap loops."""
    missed = []
    for target in ("gfx942", "gfx1100"):
        workloads = [*(workload for workload, _ in TWINS.values()), "mpm"]
        code = "".join(
            path.read_text() for path in dump(target, "unchecked", workloads, folder).glob("*.s")
        )
        scratch = max(map(int, re.findall(r"\.private_segment_fixed_size:\s+(\d+)", code)))
        swaps = len(re.findall(r"_cmpswap|_cmpst", code))
        print(
            f"{target}, those and mpm, unchecked: {scratch} bytes of scratch, {swaps} compare-and-swaps"
        )
        missed += [f"scratch on {target}"] * (scratch > 0) + [f"compare-and-swap on {target}"] * (
            swaps > 0
        )
    return missed


def compare() -> list[str]:
    """Prints the comparison, and returns the targets that are missed."""
    with tempfile.TemporaryDirectory() as folder:
        return nvidia(Path(folder)) + amd(Path(folder))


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
