"""Times the programs of `peers/PROGRAMS.md` beside their twins, and judges the ratios."""

import sys
from collections.abc import Callable
from statistics import geometric_mean, median

from sides import PEERS, SECONDS, Side, built, take_turns

# The programs that have a twin in Quadrants too.
WHOLE = ("fluids", "fem", "sph", "lbm", "rays")
BATCHED = ("newton", "newton_mixed", "dual", "articulated", "flat_index")
SINGLE_LOOPS = ("jacobi", "jacobi_written_out", "matvec", "many_loops")
NAMES = (*WHOLE, *BATCHED, *SINGLE_LOOPS)
# How many times as fast as plain Rust, and as scalar code, each must be.
AGAINST_RUST = dict.fromkeys(WHOLE, 1.0) | {"newton": 1.2, "newton_mixed": 1.2, "dual": 1.2}
AGAINST_SCALAR = dict.fromkeys(NAMES, 0.9) | {"articulated": 2.0}
SMALL_BATCHES = (1, 3, 9)
# The most that two checksums may differ, as a share of the norm of the output.
AGREEMENT = 1e-3

# Takes a ratio's name, its value and its target, and returns it as text.
Judge = Callable[[str, float, float], str]


def command(name: str, *flags: str) -> list[str]:
    return [built("programs"), name, f"--seconds={SECONDS}", "--turns", *flags]


def compare(name: str, threads: int, rounds: int, turns: int, *flags: str) -> dict[str, Side]:
    """Times each side of a program, and fails if one gives another output."""
    commands = {
        "ours": command(name, f"--device=cpu,threads={threads}", *flags),
        "scalar": command(name, f"--device=cpu,threads={threads},simd=off", *flags),
        "rust": command(name, f"--twins={threads}", *flags),
    }
    if name in WHOLE:
        script = str(PEERS / "programs_quadrants.py")
        commands["quadrants"] = [sys.executable, script, name, str(threads), str(SECONDS)]
    sides: dict[str, Side] = {}
    for _ in range(rounds):
        take_turns(commands, threads, turns, sides)
    own = sides["ours"].report
    for other, side in sides.items():
        if not abs(side.report["checksum"] - own["checksum"]) <= AGREEMENT * own["norm"]:
            sys.exit(f"{name}: {other} reports {side.report}, and Quadrille {own}")
    return sides


def report(names: list[str], threads: int, rounds: int, turns: int, judge: Judge) -> None:
    print(f"\n{'':22}{'ms':>9} compile ms  plain Rust  simd=off  Quadrants")
    ratios = []
    for name in names:
        sides = compare(name, threads, rounds, turns)
        own = sides["ours"]
        ratios += [own.against(sides["quadrants"])] if name in WHOLE else []
        print(
            f"{name:22}{own.time() * 1e3:9.3g}{median(own.compiles) * 1e3:11.0f}   ",
            judge(f"{name} against Rust", own.against(sides["rust"]), AGAINST_RUST.get(name, 0)),
            "",
            judge(f"vectors on {name}", own.against(sides["scalar"]), AGAINST_SCALAR[name]),
            " ",
            judge(f"{name} against Quadrants", ratios[-1], 1.5) if name in WHOLE else "",
            flush=True,
        )
    if ratios:
        verdict = judge("programs against Quadrants", geometric_mean(ratios), 3.5)
        print(f"Against Quadrants, in geometric mean: {verdict} (target 3.5x, and each 1.5x)")

    print(f"\nAgainst simd=off, with {', '.join(map(str, SMALL_BATCHES))} environments")
    for name in (name for name in names if name in BATCHED):
        verdicts = []
        for envs in SMALL_BATCHES:
            sides = compare(name, threads, 1, turns, f"--envs={envs}")
            verdicts.append(judge(f"{envs} of {name}", sides["ours"].against(sides["scalar"]), 0.9))
        print(f"{name:22}", *verdicts, flush=True)
