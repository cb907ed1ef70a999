"""Derives the Pyraminx, without its tips, from a tetrahedron, as a KPuzzle definition.

python examples/pyraminx.py > examples/pyraminx.json
"""

import itertools
import json
import re

VERTICES = "ULRB"
# The other three vertices, in the order that a clockwise turn round each one cycles them.
CYCLES = {"U": "RLB", "L": "URB", "R": "UBL", "B": "ULR"}

# A piece is a list of stickers, and a sticker is the face opposite some vertex. An edge lies
# between two vertices; an axial centre sits under one.
ORBITS = {
    "EDGES": {
        frozenset(endpoints): [vertex for vertex in VERTICES if vertex not in endpoints]
        for endpoints in itertools.combinations(VERTICES, 2)
    },
    "CENTERS": {frozenset(vertex): list(CYCLES[vertex]) for vertex in VERTICES},
}


def build_turn(vertex: str, pieces: dict[frozenset[str], list[str]]) -> dict[str, list[int]]:
    cycle = CYCLES[vertex]
    image = {vertex: vertex} | dict(zip(cycle, cycle[1:] + cycle[0], strict=True))
    positions = list(pieces)
    permutation, delta = list(range(len(positions))), [0] * len(positions)
    for source, position in enumerate(positions):
        if vertex in position:
            destination = frozenset(image[end] for end in position)
            permutation[positions.index(destination)] = source
            delta[positions.index(destination)] = pieces[destination].index(
                image[pieces[position][0]]
            )
    return {"permutation": permutation, "orientationDelta": delta}


DEFINITION = {
    "name": "pyraminx",
    "orbits": [
        {"orbitName": name, "numPieces": len(pieces), "numOrientations": len(max(pieces.values()))}
        for name, pieces in ORBITS.items()
    ],
    "defaultPattern": {
        name: {"pieces": list(range(len(pieces))), "orientation": [0] * len(pieces)}
        for name, pieces in ORBITS.items()
    },
    "moves": {
        vertex: {name: build_turn(vertex, pieces) for name, pieces in ORBITS.items()}
        for vertex in VERTICES
    },
}

if __name__ == "__main__":
    # One line for each list of numbers.
    print(
        re.sub(r"\[[\d\s,]+\]", lambda m: str(json.loads(m[0])), json.dumps(DEFINITION, indent=2))
    )
