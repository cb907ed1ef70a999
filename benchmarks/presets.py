"""Trains every preset and the default for the same time, then compares them.

python benchmarks/presets.py --minutes 5 --out runs/presets

The networks and batches are shrunk to suit two CPU cores. Run again, it resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

_DEEPCUBE = (
    "--preset deepcube --hidden 512 256 --head-width 64 --batch-size 512 --learning-rate 1e-3"
)
METHODS = {
    "default": "",
    "monte-carlo": "--preset monte-carlo",
    "monte-carlo-pieces": "--preset monte-carlo --encoding pieces",
    "deepcube": _DEEPCUBE,
    "deepcube-paper": f"{_DEEPCUBE} --target paper",
    "deepcubea": "--preset deepcubea --hidden 512 192 --blocks 1 --batch-size 512 --walk-length "
    "20 --refresh-below 0.5",
    "q-pivot": "--preset q-pivot --channels 32 --blocks 2 --batch-size 256 --learning-rate 3e-3",
}


def run_cubejax(arguments: str, directory: Path) -> None:
    print(f"cubejax {arguments}", flush=True)
    status = subprocess.call([sys.executable, "-m", "cubejax", *arguments.split()], cwd=directory)
    # A run that diverges ends with status 1, and is compared at its last valid checkpoint.
    if status not in (0, 1):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--minutes", default="5")
    parser.add_argument("--out", type=Path, default=Path("runs/presets"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name, flags in METHODS.items():
        run_cubejax(f"train {flags} --minutes {options.minutes} --out {name}", options.out)
    runs = " ".join(METHODS)
    same_search = "--search beam --width 64 --depths 2 4 6 8 10 12 14 16 20"
    run_cubejax(f"evaluate --ckpt {runs} {same_search} --count 50 --out compared", options.out)
    run_cubejax(f"plot {runs} --out compared/training.png", options.out)


if __name__ == "__main__":
    main()
