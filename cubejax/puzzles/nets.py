"""The unfolded cube: where each sticker is in the net, and its SVG picture."""

import math
from collections import abc
from functools import cache
from html import escape

import numpy as np

from cubejax.puzzles.geometry import FACES

COLOR_NAMES = ("white", "red", "green", "yellow", "orange", "blue")
_HEX_CODES = ("#ffffff", "#d7263d", "#1fa34a", "#ffd500", "#ff8c1a", "#1f5fd6")
HEX_COLORS = dict(zip(COLOR_NAMES, _HEX_CODES, strict=True)) | {"gray": "#9a9a9a"}
_NET_POSITIONS = {"U": (0, 1), "L": (1, 0), "F": (1, 1), "R": (1, 2), "B": (1, 3), "D": (2, 1)}
"""Each face's row and column in the net."""
_FACE_SIZE, _GAP, _CAPTION_HEIGHT, _MARGIN, _COLUMN_COUNT = 36, 2, 20, 12, 6


@cache
def get_net_cells(size: int) -> np.ndarray:
    """[6 N², 2] each sticker's row and column in the net."""
    offsets = np.argwhere(np.ones((size, size)))
    return np.concatenate([size * np.array(_NET_POSITIONS[face]) + offsets for face in FACES])


def get_net_row_lengths(size: int) -> list[int]:
    return [size] * size + [4 * size] * size + [size] * size


def _draw_net(colors: np.ndarray, palette: abc.Sequence[str], labels: abc.Sequence[str]) -> str:
    size = math.isqrt(len(colors) // 6)
    cell_size, cells = _FACE_SIZE / size, get_net_cells(size)
    shapes = []
    for sticker, (y, x) in enumerate(cells * cell_size + cells // size * _GAP):
        fill = HEX_COLORS[palette[colors[sticker]]]
        shapes.append(
            f'<rect x="{x:g}" y="{y:g}" width="{cell_size:g}" height="{cell_size:g}" '
            f'rx="1.5" fill="{fill}"/>'
        )
        if labels:
            text_color = "#fff" if palette[colors[sticker]] in ("red", "blue", "green") else "#000"
            shapes.append(
                f'<text x="{x + cell_size / 2:g}" y="{y + cell_size * 0.66:g}" '
                f'font-size="{cell_size * 0.45:g}" text-anchor="middle" stroke="none" '
                f'fill="{text_color}">{escape(labels[sticker], quote=False)}</text>'
            )
    return f'<g stroke="#222" stroke-width="0.8">{"".join(shapes)}</g>'


def draw_nets(
    nets: abc.Sequence[tuple[np.ndarray, str]],
    palette: abc.Sequence[str] = COLOR_NAMES,
    *,
    labels: abc.Sequence[str] = (),
    zoom: float = 1.0,
) -> str:
    """Nets in rows, each given as its stickers' face numbers and a caption."""
    caption_height = _CAPTION_HEIGHT * any(caption for _, caption in nets)
    width = 4 * (_FACE_SIZE + _GAP) + _MARGIN
    height = 3 * (_FACE_SIZE + _GAP) + caption_height + _MARGIN
    panels = [
        f'<g transform="translate({_MARGIN + i % _COLUMN_COUNT * width},'
        f'{_MARGIN + i // _COLUMN_COUNT * height})">'
        f'<text y="12" font-size="14" fill="#111">{escape(caption, quote=False)}</text>'
        f'<g transform="translate(0,{caption_height})">{_draw_net(colors, palette, labels)}</g></g>'
        for i, (colors, caption) in enumerate(nets)
    ]
    total_width = min(len(nets), _COLUMN_COUNT) * width + _MARGIN
    total_height = math.ceil(len(nets) / _COLUMN_COUNT) * height + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {total_width} {total_height}" '
        f'width="{total_width * zoom:g}" height="{total_height * zoom:g}" '
        f'font-family="sans-serif"><rect width="100%" height="100%" '
        f'fill="#f4f4f4"/>{"".join(panels)}</svg>'
    )
