"""Compares the `rigid_solver` example with MuJoCo.

The example records a run, and writes its model as MJCF. MuJoCo then loads that model.
`scripts/test` runs this file, with the folder of cargo's build in BUILT. It prints the
greatest difference that each comparison finds.
"""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

EXAMPLE = Path(os.environ["BUILT"]) / "examples" / "rigid_solver"
# The number of steps to record of each scene.
STEPS = {"trot": 400, "stand": 1000, "toys": 500}
MOVING_SCENES = ("trot", "toys")

# One step of one environment, as `examples/rigid_solver/trace.rs` writes it.
Step = dict[str, Any]


@cache
def record(scene: str) -> tuple[mujoco.MjModel, list[list[Step]]]:
    """Runs the example. Returns its model in MuJoCo, and each environment's steps."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        flags = f"--device cpu --scene {scene} --envs 2 --steps {STEPS[scene]}".split()
        command = [str(EXAMPLE), *flags, "--trace", str(path)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        trace = json.loads(path.read_text())
    model = mujoco.MjModel.from_xml_string(trace["mjcf"])
    # By default MuJoCo's solver stops early, which would hide small differences.
    model.opt.tolerance = 0
    return model, trace["envs"]


def same_states(scene: str) -> Iterator[tuple[Step, mujoco.MjData]]:
    """Yields each of our steps, and what MuJoCo computes from the same state."""
    model, envs = record(scene)
    data = mujoco.MjData(model)
    for steps in envs:
        for step in steps:
            data.qpos = step["position"]
            data.qvel = step["velocity"]
            data.ctrl = step["controls"]
            mujoco.mj_forward(model, data)
            yield step, data


def own_runs(scene: str) -> Iterator[tuple[Step, mujoco.MjData]]:
    """Like `same_states`, but MuJoCo gets only the first state and the controls."""
    model, envs = record(scene)
    for steps in envs:
        data = mujoco.MjData(model)
        data.qpos = steps[0]["position"]
        data.qvel = steps[0]["velocity"]
        for step in steps:
            data.ctrl = step["controls"]
            mujoco.mj_forward(model, data)
            yield step, data
            mujoco.mj_step(model, data)


def contacts_of(data: mujoco.MjData) -> list[dict[str, Any]]:
    """Returns MuJoCo's contacts in the form that the example writes."""
    contacts = []
    for k, contact in enumerate(data.contact):
        # MuJoCo also lists geoms that only just touch, but gives them no constraint.
        if contact.efc_address < 0:
            continue
        wrench = np.zeros(6)
        mujoco.mj_contactForce(data.model, data, k, wrench)
        force = wrench[:3] @ contact.frame.reshape(3, 3)
        first, second = map(int, contact.geom)
        contacts.append(
            {
                "geoms": sorted([first, second]),
                "point": contact.pos.copy(),
                "depth": -contact.dist,
                "force": force if first < second else -force,
            }
        )
    return contacts


def difference(ours: Any, theirs: Any) -> float:
    return float(np.abs(np.ravel(ours) - np.ravel(theirs)).max())


def relative_difference(ours: Any, theirs: Any) -> float:
    return difference(ours, theirs) / float(np.abs(theirs).max())


class AgainstMujoco(unittest.TestCase):
    def assert_small(self, what: str, differences: list[float], limit: float) -> None:
        # NumPy's `max` keeps a NaN, and refuses an empty list.
        worst = np.max(differences)
        print(f"{what}: {worst:.1e}, where {limit:.0e} is allowed")
        with self.subTest(what):
            self.assertLessEqual(worst, limit)

    def paired_contacts(
        self, step: Step, data: mujoco.MjData
    ) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Checks that the same geoms touch, and pairs our contacts with MuJoCo's."""
        ours, theirs = (
            sorted(contacts, key=lambda it: (it["geoms"], it["point"][0]))
            for contacts in (step["contacts"], contacts_of(data))
        )
        self.assertEqual([it["geoms"] for it in ours], [it["geoms"] for it in theirs])
        return list(zip(ours, theirs, strict=True))

    def test_the_mass_matrix(self) -> None:
        for scene in MOVING_SCENES:
            differences = []
            for step, data in same_states(scene):
                mass = np.zeros((data.model.nv, data.model.nv))
                mujoco.mj_fullM(data.model, data, mass)
                differences.append(difference(step["mass"], mass))
            self.assert_small(f"{scene}, mass matrix", differences, 1e-12)

    def test_the_bias_forces(self) -> None:
        for scene in MOVING_SCENES:
            differences = [
                difference(step["bias"], data.qfrc_bias)
                for step, data in same_states(scene)
            ]
            self.assert_small(f"{scene}, bias forces", differences, 1e-11)

    def test_the_contacts_and_their_forces(self) -> None:
        for scene in MOVING_SCENES:
            pairs = [
                pair
                for step, data in same_states(scene)
                for pair in self.paired_contacts(step, data)
            ]
            for field, limit in [("point", 1e-12), ("depth", 1e-12), ("force", 1e-9)]:
                differences = [difference(a[field], b[field]) for a, b in pairs]
                self.assert_small(f"{scene}, contact {field}", differences, limit)

    def test_the_accelerations(self) -> None:
        for scene in MOVING_SCENES:
            differences = [
                relative_difference(step["acceleration"], data.qacc)
                for step, data in same_states(scene)
            ]
            self.assert_small(f"{scene}, relative acceleration", differences, 1e-9)

    def test_the_contact_forces_at_rest(self) -> None:
        last_steps = [steps[-1] for steps in record("stand")[1]]
        differences = []
        for step, data in own_runs("stand"):
            if any(step is last for last in last_steps):
                self.assertLess(np.abs(data.qvel).max(), 1e-3)
                feet = self.paired_contacts(step, data)
                self.assertEqual(len(feet), 4)
                differences += [difference(a["force"], b["force"]) for a, b in feet]
        self.assert_small("stand, contact force at rest", differences, 1e-9)

    def test_the_trajectories(self) -> None:
        for scene in MOVING_SCENES:
            positions, velocities = [], []
            for step, data in own_runs(scene):
                positions.append(difference(step["position"], data.qpos))
                velocities.append(difference(step["velocity"], data.qvel))
            self.assert_small(f"{scene}, trajectory's positions", positions, 1e-9)
            self.assert_small(f"{scene}, trajectory's velocities", velocities, 1e-8)

    def test_the_toys_use_every_kind_of_contact_and_limit(self) -> None:
        model, _ = record("toys")
        contacts, limits = set(), set()
        for _, data in same_states("toys"):
            for pair in model.geom_type[data.contact.geom]:
                names = [mujoco.mjtGeom(kind).name for kind in pair]
                contacts.add("-".join(names).replace("mjGEOM_", "").lower())
            is_limit = data.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT
            for joint in data.efc_id[is_limit & (data.efc_force > 0)]:
                kind = mujoco.mjtJoint(model.jnt_type[joint]).name
                is_high = data.qpos[model.jnt_qposadr[joint]] > 0
                limits.add((kind, "high" if is_high else "low"))
        kinds = (
            "plane-sphere plane-capsule sphere-sphere sphere-capsule capsule-capsule"
        )
        self.assertEqual(contacts, set(kinds.split()))
        joints = ["mjJNT_HINGE", "mjJNT_SLIDE"]
        self.assertEqual(limits, {(j, end) for j in joints for end in ["low", "high"]})


if __name__ == "__main__":
    unittest.main()
