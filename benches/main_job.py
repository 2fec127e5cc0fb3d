"""Times `scripts/run`, as a user runs it, beside the Numba peer on the same problem, in turns."""

import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from sides import Side, environment, peer, report_of

COMMAND = Path(__file__).parents[1] / "scripts/run"
# The peer's workload that has the sizes and the inputs of the example's defaults.
WORKLOAD = "hessian_cholesky_111"


def own_seconds(threads: int, folder: str) -> float:
    """The figure on the `time` line. The example fails if its solutions are wrong."""
    env = environment(threads, folder) | {"QUADRILLE_DEVICE": f"cpu,threads={threads}"}
    done = subprocess.run([COMMAND], capture_output=True, text=True, env=env, check=False)
    found = re.search(r"^time +([\d.]+) ms", done.stdout, re.MULTILINE)
    if done.returncode != 0 or found is None:
        sys.exit(f"{COMMAND} failed:\n{done.stdout}{done.stderr}")
    return float(found[1]) / 1e3


def take_turns(threads: int, turns: int, own: Side, theirs: Side) -> None:
    """Starts one process of the peer, and adds a time to each side for each turn."""
    command, pipe = peer("numba", WORKLOAD, threads), subprocess.PIPE
    with tempfile.TemporaryDirectory() as folder:
        env = environment(threads, folder)
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as numba:
            try:
                report_of(numba)
                for _ in range(turns):
                    own.times.append(own_seconds(threads, folder))
                    numba.send_signal(signal.SIGCONT)
                    print(file=numba.stdin, flush=True)
                    theirs.times.append(report_of(numba)["median_s"])
            finally:
                numba.kill()
