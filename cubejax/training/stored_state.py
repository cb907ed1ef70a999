"""A `TrainState` as stored arrays, under names that do not depend on optax's classes and fields."""

from collections import Counter, OrderedDict
from dataclasses import replace
from typing import Any

import jax

from cubejax.errors import CheckpointError
from cubejax.models.params import Arrays, find_shape_mismatch, flatten_tree, validate_params
from cubejax.training.step import Trainer, TrainState

_PREFIX = "optimizer/"


def _rename_optimizer_arrays(arrays: Arrays, params: Any) -> Arrays:
    """Rename each array under "optimizer/" to "optimizer/INDEX/OWNER", keeping the order.

    OWNER is the parameter's name for a per-parameter array such as a moment, and otherwise a dtype
    and shape such as "int32[]". INDEX counts the earlier arrays with that owner. This is
    idempotent, so it also converts checkpoints that were stored under optax's own paths.
    """
    counts: Counter[str] = Counter()
    renamed, param_names = {}, flatten_tree(params)
    for name, array in arrays.items():
        if name.startswith(_PREFIX):
            owners = (param for param in param_names if name.endswith(f"/{param}"))
            owner = max(owners, key=len, default=f"{array.dtype}{list(array.shape)}")
            name = f"{_PREFIX}{counts[owner]}/{owner}"
            counts[owner] += 1
        renamed[name] = array
    return renamed


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def flatten_state(state: TrainState) -> Arrays:
    """Return the arrays of `state` other than its parameters, by their stored names."""
    arrays = flatten_tree(replace(state, params=None))
    arrays |= {name: jax.random.key_data(x) for name, x in arrays.items() if _is_key(x)}
    return _rename_optimizer_arrays(arrays, state.params)


def unflatten_state(trainer: Trainer, params: Any, arrays: Arrays, source: object) -> TrainState:
    """Return the state that `flatten_state` stored as `arrays`, if it fits `trainer`."""
    template = Trainer.create_state.eval_shape(trainer)
    validate_params(params, template.params, source)
    stored = _rename_optimizer_arrays(arrays, params)
    # Unlike a dict, an OrderedDict keeps its order as a pytree.
    expected = jax.eval_shape(lambda state: OrderedDict(flatten_state(state)), template)
    if expected.keys() - stored.keys():
        # A newer optax may add constants and step counters.
        initial = flatten_tree({"optimizer": trainer.create_optimizer().init(params)})
        for name, array in _rename_optimizer_arrays(initial, params).items():
            if name.endswith("]"):
                stored.setdefault(name, stored["step"] if name.endswith("/int32[]") else array)
    # It may also remove them, but a moment that is added or removed means another optimizer.
    stored = {k: v for k, v in stored.items() if k in expected or not k.endswith("]")}
    if mismatch := find_shape_mismatch(stored, expected):
        raise CheckpointError(
            f"{source} does not fit this optimizer and target: {mismatch}. Start a new run from it "
            "with `init`"
        )
    leaves, structure = jax.tree.flatten(replace(template, params=None))
    values = [
        jax.random.wrap_key_data(stored[name]) if _is_key(leaf) else stored[name]
        for name, leaf in zip(expected, leaves, strict=True)
    ]
    return replace(jax.tree.unflatten(structure, values), params=params)
