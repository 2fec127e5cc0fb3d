"""Times the `rigid_solver` example beside MuJoCo, in turns, on the same trotting quadrupeds."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from sides import PEERS, built, rates_in_turns

ENVS = 1024
STEPS = 150
# MuJoCo is given the starts and the controls of this many environments, again and again.
RECORDED = 16
# The most that a coordinate may differ between the two engines at the end.
AGREEMENT = 1e-4


def example(threads: int, envs: int) -> list[str]:
    flags = [f"--device=cpu,threads={threads}", f"--envs={envs}", f"--steps={STEPS}"]
    return [built("rigid_solver", "example", "npy"), *flags]


def checked_rate(report: Any) -> float:
    """MuJoCo's environment steps a second, if it has ended where the example does."""
    if not report["apart"] < AGREEMENT:
        sys.exit(f"MuJoCo ends {report['apart']:.2g} away from `rigid_solver`")
    return float(report["rate"])


def rates(threads: int, turns: int) -> tuple[float, float, float]:
    """The medians of Quadrille's rate, of MuJoCo's, and of their ratio."""
    python, script = PEERS.parents[1] / ".tools/test/bin/python", PEERS / "mujoco_rollout.py"
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        subprocess.run(
            [*example(threads, RECORDED), f"--trace={trace}"], stdout=subprocess.PIPE, check=True
        )
        command = [str(python), str(script), str(trace), str(ENVS), str(threads)]
        return rates_in_turns(example(threads, ENVS), command, turns, checked_rate)
