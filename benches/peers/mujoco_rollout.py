"""Times MuJoCo's threaded rollout of a run that `rigid_solver --trace` has recorded.

Its arguments are TRACE ENVS THREADS. The recorded environments are repeated to make ENVS. It
prints the environment steps a second, and again for each line of input.
"""

import json
import sys
import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco import rollout


def main(path: str, envs: str, threads: str) -> None:
    trace = json.loads(Path(path).read_text())
    model = mujoco.MjModel.from_xml_string(trace["mjcf"])
    # The limits and tolerances of `newton.rs` and `line_search.rs`.
    model.opt.iterations, model.opt.tolerance = 50, 1e-11
    model.opt.ls_iterations, model.opt.ls_tolerance = 30, 1e-6
    runs = [trace["envs"][env % len(trace["envs"])] for env in range(int(envs))]
    starts = np.array([[0, *run[0]["position"], *run[0]["velocity"]] for run in runs])
    controls = np.array([[step["controls"] for step in run] for run in runs])
    states = np.zeros((*controls.shape[:2], starts.shape[1]))
    data = [mujoco.MjData(model) for _ in range(int(threads))]
    with rollout.Rollout(nthread=int(threads)) as pool:
        while True:
            start = time.perf_counter()
            pool.rollout(model, data, starts, controls, state=states)
            rate = controls.shape[0] * controls.shape[1] / (time.perf_counter() - start)
            # A recorded step holds the state before it, and a rollout the state after it.
            ours = np.array([run[-1]["position"] for run in runs])
            apart = float(np.abs(states[:, -2, 1 : 1 + model.nq] - ours).max())
            print(json.dumps({"rate": rate, "apart": apart}), flush=True)
            if not sys.stdin.readline():
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
