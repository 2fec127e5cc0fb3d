"""Trains both simulators for a short while. Run it as `python -m quadrille_example.train`."""

import math

import torch

from ._native import Quadrupeds, full
from .autograd import PendulumStep
from .env import QuadrupedVectorEnv


def simulator_device() -> torch.device:
    return torch.from_dlpack(full(1, 0.0)).device


def train_quadrupeds(generations: int = 10, envs: int = 128, steps: int = 50) -> list[float]:
    """Learns a gait by evolution strategies, in which each environment tries a policy of its own.

    A policy maps the clock, which is the last two observations, to the motors. Returns the mean reward of each generation.
    """
    torch.manual_seed(0)
    device = simulator_device()
    env = QuadrupedVectorEnv(envs, torch.from_dlpack)
    policy = torch.zeros(Quadrupeds.MOTORS, 2, device=device)
    history = []
    for generation in range(generations):
        trials = policy + 0.3 * torch.randn(envs, *policy.shape, device=device)
        observations, _ = env.reset(seed=generation)
        returns = torch.zeros(envs, device=device)
        for _ in range(steps):
            observations, rewards, *_ = env.step(
                torch.einsum("emc,ec->em", trials, observations[:, -2:])
            )
            returns += rewards / steps
        policy = trials[returns.topk(envs // 8).indices].mean(0)
        history.append(float(returns.mean()))
    return history


def train_pendulums(rounds: int = 60, envs: int = 64, steps: int = 30) -> list[float]:
    """Learns to hold pendulums upright, by gradients through the simulator. Returns the mean reward of each round."""
    torch.manual_seed(0)
    options = {"device": simulator_device(), "dtype": torch.float64}
    gains = torch.zeros(2, requires_grad=True, **options)
    optimiser = torch.optim.Adam([gains], lr=0.5)
    upright = torch.tensor([math.pi, 0.0], **options)
    history = []
    for _ in range(rounds):
        states = upright + 0.2 * torch.randn(envs, 2, **options)
        reward = torch.zeros((), **options)
        for _ in range(steps):
            states = PendulumStep.apply(states, (upright - states) @ gains)
            reward = reward - torch.log1p((states[:, 0] - math.pi) ** 2).mean() / steps
        optimiser.zero_grad()
        (-reward).backward()
        optimiser.step()
        history.append(float(reward.detach()))
    return history


if __name__ == "__main__":
    for name, rewards in [("quadrupeds", train_quadrupeds()), ("pendulums", train_pendulums())]:
        print(f"{name}: the mean reward has gone from {rewards[0]:.3f} to {rewards[-1]:.3f}")
