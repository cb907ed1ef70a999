"""The runs behind the rule for the default channel count: which size learns most in a given time.

taskset -c 0 python benchmarks/sizing.py

Time is this process's CPU time, so other work on the machine does not change a run's length.
"""

import time

import jax
import numpy as np
from timing import compile_trainer

import cubejax as cj
from cubejax.devices import Backend

CHANNELS_BY_SECONDS = {40: (8, 16, 24), 120: (16, 24, 32), 360: (16, 24, 32)}
_VALIDATION_STEPS = 64


def main() -> None:
    print("| Core-seconds | Channels | Examples | Loss on fresh walks |")
    for seconds, sizes in CHANNELS_BY_SECONDS.items():
        for channels in sizes:
            compiled = compile_trainer(
                cj.cube(3), Backend.from_devices(), channels=channels, bellman_share=0
            )
            state, start_time = compiled.trainer.create_state(), time.process_time()
            step = 0
            while (progress := (time.process_time() - start_time) / seconds) < 1:
                state, _ = jax.block_until_ready(
                    compiled.advance(state, step, [progress] * 8, 0.05)
                )
                step += 8
            # At the end of the schedule the learning rate is 0, so these steps only measure.
            _, history = compiled.advance(state, step, [1] * _VALIDATION_STEPS, 0)
            loss = np.mean([metrics["loss"] for metrics in history])
            example_count = step * compiled.trainer.config.batch_size
            print(f"| {seconds} | {channels} | {example_count:,} | {loss:.3f} |", flush=True)


if __name__ == "__main__":
    main()
