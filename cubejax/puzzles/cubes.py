"""Cubes as puzzles, with every table derived from the geometry."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from cubejax.errors import CubejaxError
from cubejax.puzzles import geometry
from cubejax.puzzles.geometry import SLICE_FOLLOWS, TURN_ORDER
from cubejax.puzzles.puzzle import Orbit, Puzzle
lazy from cubejax.puzzles.text.scrambles import parse_move_indices

METRICS = ("qtm", "htm", "slice")
# Typical distances in quarter turns and in half turns, by size.
_TYPICAL_DEPTHS = {2: (12, 10), 3: (21, 18), 4: (46, 40), 5: (80, 70)}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cube(Puzzle):
    """A puzzle that also has stickers."""

    has_stickers = True

    size: int
    pieces: tuple[tuple[int, ...], ...]
    """The stickers of each position. Centers that no move shifts are not pieces."""

    def parse(self, text: str) -> np.ndarray:
        """A scramble as move indices for `apply_moves`.

        Where the centers are fixed, wide turns, slices and rotations become face turns, named
        as the cube is held at the end of the scramble.
        """
        return parse_move_indices(self, text)

    @cached_property
    def sticker_positions(self) -> np.ndarray:
        """[6 N², 2] each sticker's position and its rank there; a fixed center has position P."""
        table = np.full((6 * self.size**2, 2), [self.num_positions, 0])
        for position, stickers in enumerate(self.pieces):
            table[list(stickers)] = [(position, side) for side in range(len(stickers))]
        return table

    @cached_property
    def sticker_colors(self) -> np.ndarray:
        """[6 N², P, 3] the color at each sticker, by the piece and orientation in its position."""
        faces = geometry.get_sticker_faces(self.size)
        table = np.tile(faces[:, None, None], (1, self.num_positions, 3))
        for piece, stickers in enumerate(self.pieces):
            rotated_sides = (self.sticker_positions[:, 1:] - np.arange(3)) % len(stickers)
            is_movable = self.sticker_positions[:, 0] < self.num_positions
            table[is_movable, piece] = faces[list(stickers)][rotated_sides[is_movable]]
        return table

    def get_colors(self, perm: Any, ori: Any, xp: Any = np) -> np.ndarray:
        position = np.minimum(self.sticker_positions[:, 0], self.num_positions - 1)
        stickers = np.arange(len(position))
        return xp.asarray(self.sticker_colors)[stickers, perm[..., position], ori[..., position]]


def cube(size: int = 3, *, metric: str = "qtm", moves: str | None = None) -> Cube:
    """The N x N x N cube.

    `metric` chooses the moves: "qtm" for quarter turns, "htm" for half turns as well, "slice"
    for quarter turns with M, E and S. `moves`, such as "R U", keeps only those turns.
    """
    if size not in _TYPICAL_DEPTHS:
        raise CubejaxError(f"a cube's size must be 2, 3, 4 or 5, not {size!r}")
    if metric not in METRICS:
        raise CubejaxError(f"unknown metric {metric!r}: choose from {', '.join(METRICS)}")
    if metric == "slice" and size % 2 == 0:
        raise CubejaxError(f"a cube of size {size} has no middle slices")
    return _build_cube(size, metric).restrict_moves(moves)


def _list_layers(size: int, metric: str) -> dict[str, tuple[str, int]]:
    """Each turn's name, with its face and its depth below that face."""
    layers = {
        (f"{depth}{face}" if depth > 1 else face): (face, depth)
        for depth in range(1, size // 2 + 1)
        for face in TURN_ORDER
    }
    if metric == "slice":
        layers |= {name: (face, (size + 1) // 2) for name, face in SLICE_FOLLOWS.items()}
    return layers


def _create_orbit(stickers: np.ndarray) -> Orbit:
    count, sides = stickers.shape
    if sides == 2 and count == 24:
        return Orbit("wing", count, 1)
    return Orbit({3: "corner", 2: "edge", 1: "centre"}[sides], count, sides)


@cache
def _build_cube(size: int, metric: str) -> Cube:
    layers = _list_layers(size, metric)
    has_fixed_centers = size % 2 == 1 and metric != "slice"
    groups = [g for g in geometry.get_piece_orbits(size) if not (has_fixed_centers and len(g) == 6)]
    orbits = tuple(_create_orbit(group) for group in groups)
    faces = geometry.get_sticker_faces(size)

    pieces: list[tuple[int, ...]] = []
    labels: list[int] = []
    slot_sticker: list[int] = []
    sticker_slot = np.zeros(len(faces), int)
    for orbit, group in zip(orbits, groups, strict=True):
        piece_colors = faces[group].tolist()
        labels += [len(pieces) + piece_colors.index(colors) for colors in piece_colors]
        for stickers in group.tolist():
            pieces.append(tuple(stickers))
            sticker_slot[stickers] = (
                len(slot_sticker) + np.arange(len(stickers)) % orbit.orientations
            )
            slot_sticker += stickers[: orbit.orientations]

    def convert_to_slots(sources: np.ndarray) -> np.ndarray:
        return sticker_slot[sources[..., slot_sticker]]

    turns = [geometry.get_layer_turn(size, face, depth, depth) for face, depth in layers.values()]
    isometries = convert_to_slots(geometry.get_isometries(size))
    if has_fixed_centers:
        anchors: tuple[int, ...] = ()
    elif size % 2:
        centers = [size * size // 2 + face * size * size for face in range(2)]
        anchors = tuple(pieces.index((center,)) for center in centers)
    else:
        anchors = ([sorted(faces[list(piece)]) for piece in pieces].index([3, 4, 5]),)  # DLB
    return Cube(
        name=f"cube{size}",
        metric="htm" if metric == "htm" else "qtm",
        orbits=orbits,
        turn_names=tuple(layers),
        turns=convert_to_slots(np.stack(turns)),
        labels=np.array(labels),
        isometries=isometries,
        goals=isometries[: 1 if has_fixed_centers else 24],
        anchors=anchors,
        stated_depth=_TYPICAL_DEPTHS[size][metric != "qtm"],
        spec={"size": size, "metric": metric},
        size=size,
        pieces=tuple(pieces),
    )
