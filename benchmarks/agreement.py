"""Checks a backend's results against the plainest path on the CPU: float32 and dense layers."""

import jax
import numpy as np
from timing import compile_trainer

import cubejax as cj
from cubejax.devices import Backend
from cubejax.models.model import Model, build_network
from cubejax.search.goal_table import GoalTable
from cubejax.storage.goal_tables import load_goal_table

# The largest difference that rounding explains. Integer results must be equal.
_TOLERANCES = {
    "predicted distances": 0.2,
    "policies": 0.05,
    "float32 distances": 0.002,
    "training losses": 0.05,
}


def compute_results(
    model: Model, backend: Backend, precision: str, layer: str
) -> dict[str, np.ndarray]:
    puzzle = model.puzzle
    with jax.default_device(backend.mesh.devices.flat[0]):
        states = cj.generate_walk(puzzle, 0, 128, 12).states
        prediction, float32_prediction = (
            jax.jit(build_network(puzzle, model.architecture, name, layer, backend).predict)(
                {"params": model.params}, states
            )
            for name in (precision, "float32")
        )
        compiled = compile_trainer(
            puzzle,
            backend,
            channels=8,
            batch_size=64,
            precision=precision,
            layer=layer,
            bellman_share=0,
        )
        _, history = compiled.advance(compiled.trainer.create_state(), 0, [0] * 20, 0)
        return jax.device_get(
            {
                "walks": np.stack([states.perm, states.ori]),
                "table distances": jax.jit(GoalTable.get_distance)(load_goal_table(puzzle), states),
                "predicted distances": prediction.distance,
                "policies": np.exp(prediction.action_log_policy),
                "float32 distances": float32_prediction.distance,
                "training losses": np.array([metrics["loss"] for metrics in history]),
            }
        )


def check_agreement(model: Model, backend: Backend) -> bool:
    cpu = Backend.from_devices(jax.devices("cpu")[:1])
    expected = compute_results(model, cpu, "float32", "dense")
    actual = compute_results(model, backend, "auto", "fourier")
    has_passed = True
    for name, values in expected.items():
        difference = np.abs(values.astype(float) - actual[name]).max()
        has_passed &= (is_close := bool(difference <= _TOLERANCES.get(name, 0)))
        verdict = "ok" if is_close else "WRONG"
        print(f"{name}: differ from the CPU's by at most {difference:.4f}: {verdict}", flush=True)
    return has_passed
