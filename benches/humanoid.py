"""Times the `humanoid` example beside Brax's, in turns, on every core."""

import os
import re
import signal
import subprocess
import sys
from statistics import median

from sides import PEERS, built, report_of

SIZES = (1024, 2048, 4096, 10240)
# The environment steps of one of Brax's turns.
TURN = 10240


def own_rate(envs: int) -> float:
    """Environment steps a second. The example is stopped before its checks."""
    command = [built("humanoid", "example"), "--device=cpu", f"--envs={envs}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = (re.search(r"(\d+) steps a second", line) for line in process.stdout or ())
        found = next(filter(None, lines), None)
        process.kill()
    return float(found[1]) if found else sys.exit(f"{command} failed")


def rates(envs: int, turns: int) -> tuple[float, float, float]:
    """The medians of Quadrille's rate, of Brax's, and of their ratio."""
    python, script = PEERS.parents[1] / ".tools/brax/bin/python", PEERS / "brax_humanoid.py"
    command = [str(python), str(script), str(envs), str(max(TURN // envs, 2))]
    env, pipe, pairs = os.environ | {"JAX_PLATFORMS": "cpu"}, subprocess.PIPE, []
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as brax:
        try:
            # The first two turns compile: the state that a step gives has other types than a reset's.
            for turn in range(turns + 2):
                theirs = report_of(brax)["rate"]
                pairs += [(own_rate(envs), theirs)] if turn >= 2 else []
                brax.send_signal(signal.SIGCONT)
                print(file=brax.stdin, flush=True)
        finally:
            brax.kill()
    own, theirs = map(median, zip(*pairs, strict=True))
    return own, theirs, median(own / theirs for own, theirs in pairs)
