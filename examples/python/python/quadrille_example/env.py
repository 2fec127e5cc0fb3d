"""The quadrupeds as Gymnasium environments."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ._native import Array, Quadrupeds

Info = dict[str, Any]
LARGEST = float(np.finfo(np.float32).max)


class QuadrupedVectorEnv(VectorEnv[Any, Any, Any]):
    """Many quadrupeds, which step together.

    `from_dlpack` chooses the library of the results. With `torch.from_dlpack`, a GPU's results stay on the GPU.
    """

    def __init__(self, num_envs: int, from_dlpack: Callable[..., Any] = np.from_dlpack) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.single_observation_space = Box(-LARGEST, LARGEST, (Quadrupeds.OBSERVATIONS,))
        self.single_action_space = Box(-1.0, 1.0, (Quadrupeds.MOTORS,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.simulator = Quadrupeds(num_envs)
        self._from_dlpack = from_dlpack

    def _copy(self, array: Array) -> Any:
        """Gymnasium lets a learner keep its results, but the next step overwrites the simulator's arrays."""
        return self._from_dlpack(array, copy=True)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.simulator.reset(int(self.np_random.integers(2**63)))
        return self._copy(self.simulator.observations), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        own = self.simulator
        own.step(actions)
        copy = self._copy
        return (
            copy(own.observations),
            copy(own.rewards),
            copy(own.terminated),
            copy(own.truncated),
            {},
        )


class QuadrupedEnv(gymnasium.Env[Any, Any]):
    """One quadruped on the CPU, for the tools that need a single environment."""

    def __init__(self) -> None:
        self._batch = QuadrupedVectorEnv(1)
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        return self._batch.reset(seed=int(self.np_random.integers(2**63)))[0][0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._batch.step(
            np.array([action], np.float32)
        )
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info
