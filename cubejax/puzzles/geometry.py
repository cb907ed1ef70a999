"""Where the stickers of an N x N x N cube are, and how turning and mirroring permute them.

Stickers are numbered in URFDLB order, each face row by row as in the net. x points right,
y up and z to the front. Coordinates are doubled, so that they are whole for every N.
"""

import itertools
from functools import cache

import numpy as np

FACES = "URFDLB"
TURN_ORDER = "RLUDFB"
SLICE_FOLLOWS = {"M": "L", "E": "D", "S": "F"}
NORMALS = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, -1, 0], [-1, 0, 0], [0, 0, -1]])
# The way that each face's rows run down the net.
_DOWNWARD = np.array([[0, 0, 1], [0, -1, 0], [0, -1, 0], [0, 0, -1], [0, -1, 0], [0, -1, 0]])


@cache
def get_sticker_points(size: int) -> np.ndarray:
    """[6 N², 3] the middle of each sticker."""
    offsets = range(1 - size, size, 2)
    return np.array(
        [
            size * normal + row * down + column * np.cross(normal, down)
            for normal, down in zip(NORMALS, _DOWNWARD, strict=True)
            for row, column in itertools.product(offsets, offsets)
        ]
    )


@cache
def get_sticker_faces(size: int) -> np.ndarray:
    """[6 N²] the face that each sticker is on."""
    return np.repeat(np.arange(len(FACES), dtype=np.uint8), size * size)


def get_cubie_points(size: int) -> np.ndarray:
    """[6 N², 3] the middle of the small cube that carries each sticker."""
    return get_sticker_points(size) - NORMALS[get_sticker_faces(size)]


def _compute_sources(size: int, matrix: np.ndarray) -> np.ndarray:
    """For each sticker position, the one that an orthogonal matrix carries to it."""
    points = get_sticker_points(size)
    indices = np.zeros((2 * size + 1,) * 3, int)
    indices[*points.T] = np.arange(len(points))
    return indices[*(points @ matrix).T]


@cache
def get_layer_turn(size: int, face: str, first: int, last: int) -> np.ndarray:
    """Stickers' sources after layers `first`..`last`, counted from 1 at `face`, turn clockwise."""
    normal = NORMALS[FACES.index(face)]
    clockwise = np.outer(normal, normal) + np.cross(normal, np.eye(3, dtype=int))
    layer = (size + 1 - get_cubie_points(size) @ normal) // 2
    moved = (first <= layer) & (layer <= last)
    return np.where(moved, _compute_sources(size, clockwise), np.arange(len(layer)))


@cache
def get_isometries(size: int) -> np.ndarray:
    """[48, 6 N²] stickers' sources under the 24 rotations (identity first), then the mirrors."""
    matrices = [
        np.diag(signs)[list(axes)]
        for axes in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
    matrices.sort(key=lambda matrix: bool(np.linalg.det(matrix) < 0))
    return np.stack([_compute_sources(size, matrix) for matrix in matrices])


def get_rotations(size: int) -> np.ndarray:
    return get_isometries(size)[:24]


@cache
def get_piece_orbits(size: int) -> tuple[np.ndarray, ...]:
    """Each orbit as [pieces, stickers per piece]: corners, edges, then centers.

    A piece's stickers start from its U or D one, else its F or B one, and a corner's run
    clockwise. A wing edge cannot flip in its position, so handedness orders its two.
    """
    points, faces = get_cubie_points(size), get_sticker_faces(size)
    normals = NORMALS[faces]
    cubies: dict[tuple[int, ...], list[int]] = {}
    for sticker in np.argsort(np.abs(normals) @ [2, 0, 1], kind="stable").tolist():
        cubies.setdefault(tuple(points[sticker]), []).append(sticker)
    orbits: dict[tuple[int, int], list[list[int]]] = {}
    for point, stickers in cubies.items():
        if len(stickers) > 1 and np.cross(*normals[stickers[:2]]) @ point > 0:
            stickers[-2:] = stickers[:-3:-1]
        first_image = int(get_rotations(size)[:, stickers].min())
        orbits.setdefault((-len(stickers), first_image), []).append(stickers)
    return tuple(np.array(orbits[key]) for key in sorted(orbits))
