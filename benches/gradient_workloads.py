"""Times the gradients of `peers/GRADIENTS.md` beside the peers', and judges the ratios."""

import json
import math
import sys
from collections.abc import Callable
from statistics import geometric_mean, median

from sides import PEERS, SECONDS, Side, built, take_turns

EXPECTED = json.loads((PEERS / "gradients.json").read_text())
NAMES = tuple(EXPECTED)
# Each peer, with the Python that has it.
PYTHONS = {
    "warp": sys.executable,
    "quadrants": sys.executable,
    "jax": str(PEERS.parents[1] / ".tools/brax/bin/python"),
}

# Takes a ratio's name, its value, and the least and the most that it may be. Returns it as text.
Judge = Callable[[str, float, float, float], str]


def compare(name: str, threads: int, rounds: int, turns: int) -> dict[str, Side]:
    """Times each side of a workload, and fails if one has a wrong checksum."""
    ours = [built("gradients"), name, f"--device=cpu,threads={threads}"]
    ours += [f"--seconds={SECONDS}", "--turns"]
    commands = {"ours": ours, "forward": [*ours, "--forward"]}
    for peer, python in PYTHONS.items():
        script = str(PEERS / "gradients_run.py")
        commands[peer] = [python, script, peer, name, str(threads), str(SECONDS)]
    sides: dict[str, Side] = {}
    for _ in range(rounds):
        take_turns(commands, threads, turns, sides)
    for side in ("ours", *PYTHONS):
        for output, wanted in EXPECTED[name].items():
            found = sides[side].report["checksum"][output]
            if not abs(found - wanted["value"]) <= wanted["tolerance"]:
                sys.exit(f"{name} in {side}: the checksum of {output} is {found}, not {wanted}")
    return sides


def report(names: list[str], threads: int, rounds: int, turns: int, judge: Judge) -> None:
    print(
        f"\n{'Gradients':12}{'ms':>7}{''.join(f'{peer:>10}' for peer in PYTHONS)}",
        "fastest   forward     MiB leanest    ratio  compile s  quickest",
    )
    ratios = []
    for name in names:
        sides = compare(name, threads, rounds, turns)
        own, peers = sides["ours"], [sides[peer] for peer in PYTHONS]
        ratios.append(min(own.against(peer) for peer in peers))
        size, leanest = own.report["bytes"], min(peer.report["bytes"] for peer in peers)
        print(
            f"{name:12}{own.time() * 1e3:7.1f}{''.join(f'{p.time() * 1e3:10.1f}' for p in peers)}",
            judge(f"gradient of {name}", ratios[-1], 2, math.inf),
            " ",
            judge(f"{name} against its forward pass", sides["forward"].against(own), 0, 5),
            f"{size / 2**20:6.1f}{leanest / 2**20:8.1f} ",
            judge(f"memory of {name}", size / leanest, 0, 1),
            f"{median(own.compiles):9.2f}{min(median(peer.compiles) for peer in peers):10.2f}",
            flush=True,
        )
    if ratios:
        verdict = judge("mean gradient", geometric_mean(ratios), 3, math.inf)
        print(f"Against the fastest peer, in geometric mean: {verdict} (target 3x, and each 2x)")
        print("Each may take 5x the time of its forward pass, and 1x the leanest peer's memory.")
