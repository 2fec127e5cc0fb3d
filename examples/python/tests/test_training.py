"""The Gymnasium environments and the differentiable step."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from quadrille_example.autograd import PendulumStep
from quadrille_example.train import train_pendulums, train_quadrupeds

NAME = "QuadrilleQuadruped-v0"


@pytest.mark.filterwarnings("error")
def test_gymnasiums_own_checks_pass():
    check_env(gymnasium.make(NAME).unwrapped)


def test_the_batch_keeps_to_its_spaces_and_restarts_in_the_next_step():
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(NAME, 3))
    first, _ = envs.reset(seed=1)
    assert np.array_equal(first, envs.reset(seed=1)[0]) and not np.array_equal(
        first, envs.reset(seed=2)[0]
    )
    envs.action_space.seed(0)
    has_ended, episodes = np.zeros(3, bool), 0
    for _ in range(260):
        observations, rewards, terminated, truncated, _ = envs.step(envs.action_space.sample())
        assert observations in envs.observation_space
        assert (rewards[has_ended] == 0).all() and (
            observations[has_ended, :17] == first[has_ended, :17]
        ).all()
        has_ended = terminated | truncated
        episodes += has_ended.sum()
    assert episodes >= 3


def test_gradcheck_passes():
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(5, 2), (5,)]
    ]
    assert torch.autograd.gradcheck(PendulumStep.apply, inputs)
    assert torch.autograd.gradcheck(
        lambda x, u: PendulumStep.apply(PendulumStep.apply(x, u), u).sum(), inputs
    )


def test_the_quadrupeds_learn_to_walk():
    rewards = train_quadrupeds()
    assert abs(rewards[0]) < 0.05 and rewards[-1] > 0.2


def test_the_pendulums_learn_to_stand():
    rewards = train_pendulums()
    assert rewards[0] < -0.5 and rewards[-1] > -0.05
