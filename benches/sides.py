"""Runs the sides of a comparison in turns, so that a machine's changes of pace reach them alike."""

import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

PEERS = Path(__file__).with_name("peers")
# How long a side takes samples for in a turn.
SECONDS = 0.08


@cache
def built(name: str, kind: str = "bench", features: str = "") -> str:
    """The path of one of Quadrille's benchmarks or examples."""
    command = [
        "cargo",
        "build",
        "--quiet",
        "--release",
        "--locked",
        f"--features={features}",
        "--message-format=json-render-diagnostics",
    ]
    lines = subprocess.run(
        [*command, f"--{kind}", name], stdout=subprocess.PIPE, check=True
    ).stdout.splitlines()
    return str(
        next(path for line in reversed(lines) if (path := json.loads(line).get("executable")))
    )


def ours(workload: str, threads: int, *flags: str, options: str = "") -> list[str]:
    device = f"--device=cpu,threads={threads}{options}"
    return [built("workloads"), workload, device, f"--seconds={SECONDS}", "--turns", *flags]


def peer(name: str, workload: str, threads: int) -> list[str]:
    return [sys.executable, str(PEERS / "turns.py"), name, workload, str(threads), str(SECONDS)]


def environment(threads: int, folder: str) -> dict[str, str]:
    """What the peers' own runner gives them, with empty caches for both sides."""
    sys.path.insert(0, str(PEERS))
    from run import environment as for_peers

    return for_peers(threads, folder) | {"QUADRILLE_CACHE": "off"}


@dataclass
class Side:
    """What one command has reported, over all its processes."""

    times: list[float] = field(default_factory=list)
    compiles: list[float] = field(default_factory=list)
    allocations: int = 0
    # The first report of its latest process.
    report: dict[str, Any] = field(default_factory=dict)

    def time(self) -> float:
        return statistics.median(self.times)

    def against(self, other: "Side") -> float:
        """How many times as fast as the other it is: the median over the turns that both took."""
        return statistics.median(
            theirs / own for own, theirs in zip(self.times, other.times, strict=False)
        )


def report_of(process: "subprocess.Popen[str]") -> Any:
    """Waits for a turn to end, and then stops the process, whose threads may spin when idle."""
    report = next((json.loads(line) for line in process.stdout or () if line.startswith("{")), None)
    if report is None:
        sys.exit(f"{process.args!r} failed")
    process.send_signal(signal.SIGSTOP)
    return report


def resume(process: "subprocess.Popen[str]") -> None:
    """Starts the next turn of a process that `report_of` has stopped."""
    process.send_signal(signal.SIGCONT)
    print(file=process.stdin, flush=True)


def take_turns(
    commands: dict[str, list[str]], threads: int, turns: int, sides: dict[str, Side]
) -> None:
    """Starts a process for each command, and adds what it reports to its side."""
    processes: dict[str, subprocess.Popen[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for name, command in commands.items():
                pipe, env = subprocess.PIPE, environment(threads, folder)
                processes[name] = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, text=True, env=env
                )
                report = report_of(processes[name])
                sides.setdefault(name, Side()).compiles.append(report["cold_compile_s"])
                sides[name].report = report
            for name, process in list(processes.items()) * turns:
                resume(process)
                report = report_of(process)
                sides[name].times.append(report["median_s"])
                sides[name].allocations = max(sides[name].allocations, report.get("allocations", 0))
        finally:
            for process in processes.values():
                process.kill()
                process.communicate()


def example_rate(command: list[str]) -> float:
    """The environment steps a second that an example reports. It is stopped before its checks."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = (re.search(r"(\d+) steps a second", line) for line in process.stdout or ())
        found = next(filter(None, lines), None)
        process.kill()
    return float(found[1]) if found else sys.exit(f"{command} failed")


def rates_in_turns(
    example: list[str],
    peer_command: list[str],
    turns: int,
    rate_of: Callable[[Any], float],
    warm_ups: int = 0,
    env: dict[str, str] | None = None,
) -> tuple[float, float, float]:
    """The medians of an example's rate, of a peer's, and of their ratio.

    `rate_of` reads the peer's report. The peer first takes `warm_ups` turns that do not count.
    """
    pipe, pairs = subprocess.PIPE, []
    with subprocess.Popen(peer_command, stdin=pipe, stdout=pipe, text=True, env=env) as process:
        try:
            for turn in range(warm_ups + turns):
                theirs = rate_of(report_of(process))
                pairs += [(example_rate(example), theirs)] if turn >= warm_ups else []
                resume(process)
        finally:
            process.kill()
    own, theirs = map(statistics.median, zip(*pairs, strict=True))
    return own, theirs, statistics.median(own / theirs for own, theirs in pairs)


def first_result(command: list[str], env: dict[str, str]) -> tuple[float, float]:
    """The seconds from the start of a process to its result, and the most megabytes that it takes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        if not any(line.strip() in ("1", "1.0") for line in process.stdout or ()):
            sys.exit(f"{command} failed")
        seconds = time.perf_counter() - start
        return seconds, os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
