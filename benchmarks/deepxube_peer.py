"""Trains and solves with deepxube, through its own command, for `peers.py`.

Run as a script, this is that command with a thread for each core: deepxube asks for eight,
which slows it on a smaller machine.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
_NETWORK = "--domain cube3 --heur resnet_fc.256H_2B_bn --heur_type V"
# Walk lengths as labels: in minutes on a CPU, its value iteration does not reach deep cubes.
_TRAINING = f"--pathfind sup_v --step_max 26 --procs {CORES} --up_batch_size 50000 --dir model"
_MAX_MOVES = 100


def _start_deepxube(arguments: str, directory: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, str(Path(__file__).resolve()), *arguments.split()]
    return subprocess.Popen(
        command, cwd=directory, stdout=subprocess.DEVNULL, start_new_session=True
    )


def train_model(directory: Path, minutes: float) -> None:
    """It has no time limit of its own, and saves after every 100 batches."""
    process = _start_deepxube(f"train {_NETWORK} {_TRAINING}", directory)
    try:
        with suppress(subprocess.TimeoutExpired):
            sys.exit(f"deepxube stopped training early, with status {process.wait(60 * minutes)}")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Its workers too.


def solve_scrambles(
    directory: Path, scrambles: list[list[str]], width: int
) -> list[tuple[str | None, float]]:
    """For each scramble of quarter turns, a solution or None, and the seconds of search."""
    from deepxube.domains.cube3 import Cube3

    cube = Cube3()
    names = [name.replace("-1", "'").rstrip("1") for name in cube.atomic_actions]
    states, goals = cube.sample_goalstate_goal_pairs(len(scrambles))
    for moves in zip(*scrambles, strict=True):
        states = cube.next_state(states, [cube.actions[names.index(move)] for move in moves])[0]
    (directory / "cubes.pkl").write_bytes(pickle.dumps({"states": states, "goals": goals}))
    search = f"--pathfind beam_v.{width}B --max_itrs {_MAX_MOVES} --heur_file model/heur.pt"
    if _start_deepxube(
        f"solve {_NETWORK} {search} --file cubes.pkl --results out --redo", directory
    ).wait():
        sys.exit("deepxube could not search")
    results = pickle.loads((directory / "out/results.pkl").read_bytes())
    return [
        (actions and " ".join(names[move.action] for move in actions), seconds)
        for actions, seconds in zip(results["actions"], results["times"], strict=True)
    ]


if __name__ == "__main__":
    import torch
    from deepxube._cli import main

    torch.set_num_threads(CORES)
    torch.set_num_threads = lambda count: None
    main()
