"""Times the work of `peers/GEOMETRY.md` beside its peers and at 10 times the size."""

import math
import sys

from gradient_workloads import Judge
from sides import PEERS, SECONDS, Side, built, take_turns

# For each work, its peers, each with how many times as fast as it Quadrille must be.
TARGETS = {
    "build": {"warp": 2.0},
    "closest": {"warp": 2.0},
    "rays": {"warp": 2.0, "embree": 0.7},
    "neighbours": {"scipy": 2.0},
    "product": {"scipy": 1.5},
    "solve": {"scipy": 1.5},
}
NAMES = tuple(f"geometry_{work}" for work in TARGETS)
AGREEMENT = 1e-4
# The larger size is slow, so it takes no more turns than this.
LARGE_TURNS = 3


def ours(work: str, threads: int, *flags: str) -> list[str]:
    command = [built("geometry"), work, f"--device=cpu,threads={threads}"]
    return [*command, f"--seconds={SECONDS}", "--turns", *flags]


def compare(work: str, threads: int, rounds: int, turns: int) -> dict[str, Side]:
    """Times each side of a work, and fails if one gives another output."""
    commands = {"ours": ours(work, threads), "one": ours(work, 1)}
    for peer in TARGETS[work]:
        script = [sys.executable, str(PEERS / "geometry_run.py"), peer, work, str(threads)]
        embree = ours(work, 1, f"--embree={threads}")
        commands[peer] = embree if peer == "embree" else [*script, str(SECONDS)]
    sides: dict[str, Side] = {}
    for _ in range(rounds):
        take_turns(commands, threads, turns, sides)
    own = sides["ours"].report["checksum"]
    for name, side in sides.items():
        if not math.isclose(side.report["checksum"], own, rel_tol=AGREEMENT):
            sys.exit(f"{work}: {name} reports {side.report}, and Quadrille the checksum {own}")
    return sides


def report(names: list[str], threads: int, rounds: int, turns: int, judge: Judge) -> None:
    works = [name.removeprefix("geometry_") for name in names]
    print(f"\n{'Geometry':12}{'ms':>8}{'peer':>8}{'ms':>8}   ratio target  on one thread")
    for work in works:
        sides = compare(work, threads, rounds, turns)
        own = sides["ours"]
        for peer, target in TARGETS[work].items():
            print(
                f"{work:12}{own.time() * 1e3:8.1f}{peer:>8}{sides[peer].time() * 1e3:8.1f}",
                judge(f"{work} against {peer}", own.against(sides[peer]), target, math.inf),
                f"{target:4g}x",
                "" if peer == "embree" else f"{sides['one'].against(sides[peer]):13.2f}x",
                flush=True,
            )

    print(f"\n{'At 10x':12} time (13x)  memory (11x)")
    for work in works:
        commands = {"usual": ours(work, threads), "large": ours(work, threads, "--scale=10")}
        sides = {}
        take_turns(commands, threads, min(turns, LARGE_TURNS), sides)
        usual, large = sides["usual"], sides["large"]
        print(
            f"{work:15}",
            judge(f"time of a large {work}", usual.against(large), 0, 13),
            "   ",
            judge(
                f"memory of a large {work}", large.report["bytes"] / usual.report["bytes"], 0, 11
            ),
            flush=True,
        )
