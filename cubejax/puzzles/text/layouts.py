"""The orders in which people and programs list a cube's stickers."""

from collections.abc import Iterable
from functools import cache
from typing import Literal, get_args

import numpy as np

from cubejax.puzzles import geometry
from cubejax.puzzles.geometry import FACES
from cubejax.puzzles.nets import get_net_cells

Layout = Literal["URFDLB", "ULFRBD", "UFRBLD", "net", "reid", "deepcubea"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
SIZE_BY_STICKER_COUNT = {6 * size * size: size for size in (2, 3, 4, 5)}
_REID_PIECES = "UF UR UB UL DF DR DB DL FR FL BR BL UFR URB UBL ULF DRF DFL DLB DBR"


def get_piece_list_indices(pieces: Iterable[str]) -> list[int]:
    """For each 3x3x3 sticker in URFDLB order, its index in the concatenated names of `pieces`."""
    stickers = [(face, set(piece)) for piece in pieces for face in piece]
    adjacent_faces = geometry.get_cubie_points(3) @ geometry.NORMALS.T > 0
    return [
        stickers.index((FACES[face], {FACES[i] for i in np.flatnonzero(mask)}))
        for face, mask in zip(geometry.get_sticker_faces(3), adjacent_faces, strict=True)
    ]


@cache
def get_sticker_indices(layout: Layout, size: int) -> list[int]:
    """For each sticker in URFDLB order, its index in `layout`.

    Reid's layout has no centers, so the caller appends them to its 48 stickers.
    """
    if layout == "reid":
        return get_piece_list_indices([*_REID_PIECES.split(), *FACES])
    if layout == "net":
        return list(np.argsort(np.argsort(get_net_cells(size) @ [4 * size, 1])).tolist())
    face, row, column = np.unravel_index(np.arange(6 * size * size), (6, size, size))
    face_order, offset = str(layout), size * row + column
    if layout == "deepcubea":
        face_order, offset = "UDLRBF", size * column + size - 1 - row
    face_starts = np.array([face_order.index(name) for name in FACES]) * size * size
    return list((face_starts[face] + offset).tolist())
