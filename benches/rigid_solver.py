"""Times the `rigid_solver` example beside MuJoCo, in turns, on the same trotting quadrupeds."""

import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from sides import PEERS, built, report_of

ENVS = 1024
STEPS = 150
# MuJoCo is given the starts and the controls of this many environments, again and again.
RECORDED = 16
# The most that a coordinate may differ between the two engines at the end.
AGREEMENT = 1e-4


def example(threads: int, envs: int) -> list[str]:
    flags = [f"--device=cpu,threads={threads}", f"--envs={envs}", f"--steps={STEPS}"]
    return [built("rigid_solver", "example", "npy"), *flags]


def own_rate(threads: int) -> float:
    """Environment steps a second. The example is stopped before its checks."""
    with subprocess.Popen(example(threads, ENVS), stdout=subprocess.PIPE, text=True) as process:
        lines = (re.search(r"(\d+) steps a second", line) for line in process.stdout or ())
        found = next(filter(None, lines), None)
        process.kill()
    return float(found[1]) if found else sys.exit("`rigid_solver` failed")


def rates(threads: int, turns: int) -> tuple[float, float, float]:
    """The medians of Quadrille's rate, of MuJoCo's, and of their ratio."""
    python, script = PEERS.parents[1] / ".tools/test/bin/python", PEERS / "mujoco_rollout.py"
    pipe, pairs = subprocess.PIPE, []
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        subprocess.run([*example(threads, RECORDED), f"--trace={trace}"], stdout=pipe, check=True)
        command = [str(python), str(script), str(trace), str(ENVS), str(threads)]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as mujoco:
            try:
                for _ in range(turns):
                    report = report_of(mujoco)
                    if not report["apart"] < AGREEMENT:
                        sys.exit(f"MuJoCo ends {report['apart']:.2g} away from `rigid_solver`")
                    pairs.append((own_rate(threads), report["rate"]))
                    mujoco.send_signal(signal.SIGCONT)
                    print(file=mujoco.stdin, flush=True)
            finally:
                mujoco.kill()
    own, theirs = map(median, zip(*pairs, strict=True))
    return own, theirs, median(own / theirs for own, theirs in pairs)
