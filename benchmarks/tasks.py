"""Goals, restricted moves and costs on random cubes, with each answer replayed on magiccube.

python benchmarks/tasks.py [--count 100] [ROW ...]

Times are of the whole library call, after one cube has loaded the tables and compiled the search.
"""

import argparse
import time
from statistics import fmean
from typing import Any

import magiccube

import cubejax as cj

_F2L = "????U???? ???RRRRRR ???FFFFFF DDDDDDDDD ???LLLLLL ???BBBBBB"
_SOLVED = "".join(9 * face for face in "URFDLB")
# The options of `solve`, and stickers that each answer must leave.
ROWS: dict[str, tuple[dict[str, Any], str]] = {
    "cross": (
        {"goal": "cross", "metric": "htm"},
        "????U???? ????R??R? ????F??F? ?D?DDD?D? ????L??L? ????B??B?",
    ),
    "xcross": (
        {"goal": "xcross", "metric": "htm"},
        "????U???? ???RR?RR? ????FF?FF ?DDDDD?D? ????L??L? ????B??B?",
    ),
    "222": (
        {"goal": "222", "metric": "htm"},
        "????U???? ????R???? ????F???? ???DD?DD? ???LL?LL? ????BB?BB",
    ),
    "eoline": (
        {"goal": "eoline", "metric": "htm"},
        "????U???? ????R???? ????F??F? ?D??D??D? ????L???? ????B??B?",
    ),
    "roux-block": (
        {"goal": "roux-block", "metric": "htm"},
        "????U???? ????R???? ???FF?F?? D??DD?D?? ???LLLLLL ????BB??B",
    ),
    "two-faces": ({"moves": "R U"}, _SOLVED),
    "f2l": ({"goal": "f2l", "metric": "htm"}, _F2L),
    "oll": ({"goal": "oll", "metric": "htm"}, "U" * 9 + _F2L[9:]),
    "five-faces": ({"moves": "R L F B D", "metric": "htm"}, _SOLVED),
    "default": ({}, _SOLVED),
    "costs": ({"costs": "F=3 B=3"}, _SOLVED),
    "axial": ({"metric": "axial"}, _SOLVED),
}


def reaches_mask(facelets: str, solution: str, mask: str) -> bool:
    def convert(stickers: str) -> str:
        colors = stickers.replace(" ", "").translate(str.maketrans("URFDLB", "WRGYOB"))
        return "".join(colors[9 * "URFDLB".index(face) :][:9] for face in "ULFRBD")

    cube = magiccube.Cube(3, convert(facelets))
    if solution:
        cube.rotate(solution)
    return all(b in ("?", a) for a, b in zip(cube.get(), convert(mask), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=list(ROWS))
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    cj.use_cores_as_devices()
    print("| Row | Valid | Proven | Mean cost | With F=3 B=3 | ms per cube | First use, s |")
    for name in arguments.rows or ROWS:
        options, mask = ROWS[name]
        puzzle = cj.cube(3, moves=options.get("moves"))
        first, *cubes = cj.random_states(puzzle, 15, arguments.count + 1).facelets()
        start_time = time.perf_counter()
        cj.solve(first, **options)
        warm_time = time.perf_counter()
        results = cj.solve(list[str](cubes), **options)
        seconds = (time.perf_counter() - warm_time) / len(cubes)
        solutions = [result.solution or "" for result in results]
        valid_count = sum(reaches_mask(*pair, mask) for pair in zip(cubes, solutions, strict=True))
        weighted_cost = fmean(
            sum((3 if move[0] in "FB" else 1) * (1 + ("2" in move)) for move in solution.split())
            for solution in solutions
        )
        print(
            f"| {name} | {valid_count} of {len(cubes)} | {sum(r.optimal for r in results)} "
            f"| {fmean(result.cost or 0 for result in results):.2f} | {weighted_cost:.2f} "
            f"| {1000 * seconds:,.1f} | {warm_time - start_time:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
