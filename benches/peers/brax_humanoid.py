"""Times Brax's positional humanoid under random actions, again for each line of input: ENVS STEPS."""

import json
import math
import sys
import time
from typing import Any

import jax
from brax import envs


def main(count: int, steps: int) -> None:
    env = envs.create("humanoid", backend="positional", batch_size=count)
    if not math.isclose(env.dt, 0.015, rel_tol=1e-6):
        sys.exit(f"Brax's step is {env.dt} s, and Quadrille's is 0.015 s")

    def step(state: Any, key: Any) -> tuple[Any, None]:
        action = jax.random.uniform(key, (count, env.action_size), minval=-1, maxval=1)
        return env.step(state, action), None

    @jax.jit
    def run(state: Any, key: Any) -> Any:
        return jax.lax.scan(step, state, jax.random.split(key, steps))[0]

    state = jax.jit(env.reset)(jax.random.PRNGKey(0))
    for turn in range(sys.maxsize):
        start = time.perf_counter()
        state = jax.block_until_ready(run(state, jax.random.PRNGKey(turn)))
        seconds = time.perf_counter() - start
        if not jax.numpy.isfinite(state.obs).all():
            sys.exit("Brax's observations are not finite")
        print(json.dumps({"rate": count * steps / seconds}), flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
