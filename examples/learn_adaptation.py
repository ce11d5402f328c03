"""Learn the `hog` model's λ per level and a soft update gate, by backpropagation through tracking.

python examples/learn_adaptation.py OUT

The only training video is the demo's portrait, model-labelled and animated, so this demonstrates
the API. A gate that generalises needs many labelled videos.
"""

import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

import ccr_jax as ccr


@ccr.pytree
class SoftGate:
    """Weights a frame by its confidence and by the fit's mean squared movement."""

    weights: jax.Array

    def __call__(self, observation: ccr.Observation) -> jax.Array:
        log_movement = jnp.log1p((observation.movement**2).mean())
        inputs = jnp.stack([1.0, observation.confidence, log_movement])
        return jax.nn.sigmoid((self.weights * inputs).sum())


def main(output_directory: str, steps: int = 15) -> tuple[list[float], dict]:
    """Save the tuned model. Return the loss of each step, and the last step's gradients."""
    hog, portrait = ccr.load_model("hog"), ccr.read_image(ccr.PORTRAIT)
    landmarks = ccr.align(portrait, hog)[0].landmarks
    animation = ccr.animate(portrait, landmarks, ccr.SCENES["hard"], 40, seed=0)
    frames, truth = (np.stack(part) for part in zip(*animation, strict=True))

    def make_model(parameters: dict) -> ccr.Model:
        lambdas, gate = jnp.exp(parameters["log_lambdas"]), parameters["gate"]
        return replace(hog, adaptation=replace(hog.adaptation, lambdas=lambdas, gate=gate))

    @jax.jit
    @jax.value_and_grad
    def compute_loss(parameters: dict, frames: np.ndarray) -> jax.Array:
        model = make_model(parameters)
        _, results = ccr.track(model, ccr.init(model, frames[0], truth[0]), frames)
        return optax.huber_loss(results.landmarks, truth).mean()

    parameters = {"log_lambdas": jnp.log(hog.adaptation.lambdas), "gate": SoftGate(jnp.zeros(3))}
    optimiser, losses = optax.adam(0.3), []
    optimiser_state = optimiser.init(parameters)
    for _ in range(steps):
        loss, gradients = compute_loss(parameters, frames)
        updates, optimiser_state = optimiser.update(gradients, optimiser_state)
        parameters = optax.apply_updates(parameters, updates)
        losses.append(float(loss))
        print(f"loss {loss:.4f}")

    ccr.save_model(make_model(parameters), output_directory)
    reloaded = ccr.load_model(output_directory).adaptation
    print("lambdas", reloaded.lambdas, "gate", reloaded.gate)
    return losses, gradients


if __name__ == "__main__":
    main(sys.argv[1])
