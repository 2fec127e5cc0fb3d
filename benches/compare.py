"""Times Quadrille beside its peers and beside itself, and checks results and targets."""

import argparse
import os
import subprocess
import sys
import tempfile
from statistics import geometric_mean, median

import geometry_work
import gpu_code
import gpu_counts
import gradient_workloads
import humanoid
import long_step
import main_job
import rigid_solver
import user_programs
from sides import PEERS, Side, built, environment, first_result, ours, peer, take_turns

# For each workload, the fastest peer and how many times as fast as it Quadrille must be.
TARGETS = {
    "launch_1": ("numba", 3.0),
    "launch_16": ("numba", 3.0),
    "saxpy": ("numba", 0.95),
    "reduce": ("numba", 0.95),
    "stencil": ("numba", 0.95),
    "delay_buffer": ("numba", 0.95),
    "nbody": ("numba", 1.1),
    "xpbd_chain": ("numba", 1.1),
    "quadrotor": ("numba", 1.1),
    "hessian_cholesky_32": ("numba", 1.5),
    "hessian_cholesky_111": ("numba", 2.5),
    "mpm": ("warp", 1.5),
    "mandelbrot": ("numba", 4.0),
    "transcendental": ("numpy", 3.0),
}
# The bytes that an iteration of each memory-bound workload reads and writes.
TRAFFIC = {
    "saxpy": 12 << 24,
    "reduce": 8 << 24,
    "stencil": 8 << 22,
    "delay_buffer": 3 * 4096 * 100 * 16,
}
COMPUTE_BOUND = ("nbody", "xpbd_chain", "quadrotor", "quadrotor_64", "mandelbrot", "transcendental")
NAMES = [
    *TARGETS,
    "quadrotor_64",
    *user_programs.NAMES,
    *gradient_workloads.NAMES,
    *geometry_work.NAMES,
]
PARTS = (
    "run",
    "peers",
    "programs",
    "gradients",
    "geometry",
    "mujoco",
    "step",
    "start",
    "variants",
    "brax",
    "gpu",
    "own",
)


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.threads: int = args.threads
        self.rounds: int = args.rounds
        self.turns: int = args.turns
        wanted: list[str] = args.workload or NAMES
        self.workloads = [name for name in wanted if name in (*TARGETS, "quadrotor_64")]
        self.gradient_names = [name for name in wanted if name in gradient_workloads.NAMES]
        self.program_names = [name for name in wanted if name in user_programs.NAMES]
        self.geometry_names = [name for name in wanted if name in geometry_work.NAMES]
        self.missed: list[str] = []

    def judge(self, name: str, value: float, least: float = 0, most: float = float("inf")) -> str:
        """A ratio as text, which is marked and noted if it misses its target."""
        if least <= value <= most:
            return f"{value:6.2f}x "
        self.missed.append(name)
        return f"{value:6.2f}x!"

    def run(self) -> None:
        own, theirs = Side(), Side()
        for _ in range(self.rounds):
            main_job.take_turns(self.threads, self.turns, own, theirs)
        print(
            f"\nscripts/run takes {own.time() * 1e3:.3g} ms, and Numba {theirs.time() * 1e3:.3g} ms:",
            f"{self.judge('scripts/run', own.against(theirs), 2.5)} (target 2.5x)",
            flush=True,
        )

    def peers(self) -> None:
        print(
            f"\n{'':22}{'ms':>9}{'fastest peer':>17}   ratio target  Quadrants   compile ms    ratio  bandwidth"
        )
        speeds, compiles = [], []
        for workload in (name for name in self.workloads if name in TARGETS):
            (name, target), sides = TARGETS[workload], dict[str, Side]()
            commands = {"ours": ours(workload, self.threads)}
            commands |= {
                other: peer(other, workload, self.threads) for other in (name, "quadrants")
            }
            commands |= (
                {"bandwidth": ours("bandwidth", self.threads)} if workload in TRAFFIC else {}
            )
            for _ in range(self.rounds):
                take_turns(commands, self.threads, self.turns, sides)
            own, quadrants = sides["ours"], sides["quadrants"]
            compiles.append(median(quadrants.compiles) / median(own.compiles))
            if not workload.startswith("launch"):
                speeds.append(own.against(quadrants))
            elif own.allocations:
                self.missed.append(f"{workload} allocates")
            share = (
                own.against(sides["bandwidth"]) * TRAFFIC[workload] / TRAFFIC["saxpy"]
                if workload in TRAFFIC
                else 0
            )
            print(
                f"{workload:22}{own.time() * 1e3:9.3g}{name:>8}{sides[name].time() * 1e3:9.3g}",
                f"{self.judge(workload, own.against(sides[name]), target)}{target:5g}x  {own.against(quadrants):8.2f}x",
                f"{median(own.compiles) * 1e3:12.0f} {self.judge(f'compiling {workload}', compiles[-1], 2)}",
                f"{share:9.0%}" if share else "",
                flush=True,
            )
        if speeds:
            print(
                f"Against Quadrants, in geometric mean: {self.judge('mean speed', geometric_mean(speeds), 2.5)}",
                f"to run (target 2.5x), and {self.judge('mean compile', geometric_mean(compiles), 5)} to compile (5x)",
            )

    def programs(self) -> None:
        user_programs.report(self.program_names, self.threads, self.rounds, self.turns, self.judge)

    def gradients(self) -> None:
        names = self.gradient_names
        gradient_workloads.report(names, self.threads, self.rounds, self.turns, self.judge)

    def geometry(self) -> None:
        geometry_work.report(self.geometry_names, self.threads, self.rounds, self.turns, self.judge)

    def mujoco(self) -> None:
        own, theirs, ratio = rigid_solver.rates(self.threads, self.rounds)
        print(
            f"\nrigid_solver takes {own:.0f} steps a second, and MuJoCo {theirs:.0f}:",
            f"{self.judge('rigid_solver', ratio, 1.5)} (target 1.5x)",
            flush=True,
        )

    def step(self) -> None:
        now, before, ratio = long_step.times(self.threads, self.turns)
        print(
            f"\nA step of 500 lines compiles in {now:.2f} s, and in the first release in {before:.2f} s:",
            f"{self.judge('compiling the step', ratio, 3)} (target 3x)",
            flush=True,
        )

    def start(self) -> None:
        commands = [built("first_result")], [sys.executable, str(PEERS / "first_result.py")]
        with tempfile.TemporaryDirectory() as folder:
            env = environment(self.threads, folder)
            runs = [[first_result(command, env) for command in commands] for _ in range(self.turns)]
        (own, size), (theirs, their_size) = (
            map(median, zip(*side, strict=True)) for side in zip(*runs, strict=True)
        )
        print(
            f"\nFrom start to first result: {own * 1e3:.0f} ms and {size:.0f} MB (target under 80), and in Quadrants",
            f"{theirs * 1e3:.0f} ms and {their_size:.0f} MB: {self.judge('start', theirs / own, 10)} (target 10x)",
        )
        if size >= 80:
            self.missed.append("memory at start")

    def variants(self) -> None:
        print(
            f"\n{'Speed-up from':22} unchecked fast_math 2 threads   vectors  ...on default layouts  time at 10x size"
        )
        costs = []
        for workload in (name for name in self.workloads if not name.startswith("launch")):
            plain, scalar, sides = "--default-layouts", ",simd=off", dict[str, Side]()
            commands = {
                "unchecked": ours(workload, self.threads, "--mode=unchecked"),
                "ours": ours(workload, self.threads),
                "strict": ours(workload, self.threads, "--mode=strict"),
                "one": ours(workload, 1),
                "two": ours(workload, 2),
                "scalar": ours(workload, self.threads, options=scalar),
                "plain": ours(workload, self.threads, plain),
                "plain scalar": ours(workload, self.threads, plain, options=scalar),
                "large": ours(workload, self.threads, "--scale=10"),
            }
            take_turns(commands, self.threads, self.turns, sides)
            own, least = sides["ours"], 1.8 if workload in COMPUTE_BOUND else 0
            costs.append(sides["unchecked"].against(own))
            print(
                f"{workload:22}{costs[-1]:9.2f}x{own.against(sides['strict']):9.2f}x",
                f"  {self.judge(f'threads on {workload}', sides['two'].against(sides['one']), least)}",
                f" {self.judge(f'vectors on {workload}', own.against(sides['scalar']), 1 / 1.1)}",
                f"{self.judge(f'vectors on plain {workload}', sides['plain'].against(sides['plain scalar']), 1 / 1.1):>22}",
                f"{own.against(sides['large']):15.1f}x",
                flush=True,
            )
        if costs:
            print(
                f"Bounds checks, in geometric mean: {self.judge('checks', geometric_mean(costs), most=1.1)} (at most 1.1x)"
            )

    def brax(self) -> None:
        print(f"\n{'Humanoids':12}{'steps a second':>16}{'in Brax':>10}   ratio (target 50x)")
        for envs in humanoid.SIZES:
            own, theirs, ratio = humanoid.rates(envs, self.rounds)
            verdict = self.judge(f"{envs} humanoids", ratio, 50)
            print(f"{envs:<12}{own:16.0f}{theirs:10.0f} {verdict}", flush=True)

    def gpu(self) -> None:
        self.missed += gpu_counts.compare() + gpu_code.compare()

    def own(self) -> None:
        """The benchmarks that compare Quadrille only with itself, and judge themselves."""
        for bench in ("vectoriser", "compile_time", "cache", "large_crate", "races", "idioms"):
            print(f"\n{bench}", flush=True)
            if subprocess.run([built(bench)], check=False).returncode != 0:
                self.missed.append(bench)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count() or 1)
    parser.add_argument(
        "--rounds", type=int, default=3, help="fresh processes for each side, against a peer"
    )
    parser.add_argument("--turns", type=int, default=7, help="turns that each process takes")
    parser.add_argument("--workload", action="append", choices=NAMES, help="repeatable")
    parser.add_argument("--part", action="append", choices=PARTS, help="repeatable")
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    args = parser.parse_args()
    if min(args.threads, args.rounds, args.turns) < 1:
        parser.error("--threads, --rounds and --turns must be at least 1")
    comparison = Comparison(args)
    for part in args.part or PARTS:
        getattr(comparison, part)()
    print(f"\nmissed: {', '.join(comparison.missed) or 'none'}")
    return 1 if comparison.missed and args.check else 0


if __name__ == "__main__":
    sys.exit(main())
