"""Times the `humanoid` example beside Brax's, in turns, on every core."""

import os

from sides import PEERS, built, rates_in_turns

SIZES = (1024, 2048, 4096, 10240)
# The environment steps of one of Brax's turns.
TURN = 10240


def rates(envs: int, turns: int) -> tuple[float, float, float]:
    """The medians of Quadrille's rate, of Brax's, and of their ratio."""
    python, script = PEERS.parents[1] / ".tools/brax/bin/python", PEERS / "brax_humanoid.py"
    command = [str(python), str(script), str(envs), str(max(TURN // envs, 2))]
    example = [built("humanoid", "example"), "--device=cpu", f"--envs={envs}"]
    env = os.environ | {"JAX_PLATFORMS": "cpu"}
    # The first two turns compile: the state that a step gives has other types than a reset's.
    return rates_in_turns(example, command, turns, lambda report: report["rate"], 2, env)
