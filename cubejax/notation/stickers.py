"""Converts sticker colors in URFDLB order to a state, or to an error that names the cause."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from cubejax.errors import InputError
from cubejax.puzzles import geometry
from cubejax.puzzles.cubes import Cube
from cubejax.puzzles.geometry import FACES
from cubejax.puzzles.invariants import find_violation
from cubejax.puzzles.state import State

Symbols = Sequence[str]
_SYMBOL_PRIORITY = {"U": 0, "W": 0, "WHITE": 0, "R": 1, "RED": 1}


def _format_sticker(size: int, sticker: int) -> str:
    face, index = divmod(sticker, size * size)
    return f"{FACES[face]}{index + 1}"


@cache
def _build_piece_tables(
    cube: Cube,
) -> tuple[bytes, list[tuple[slice, dict[bytes, tuple[int, int]]]]]:
    """Sticker indices by position; and for each position, its slice and its valid pieces."""
    faces = geometry.get_sticker_faces(cube.size)
    tables, start, first = [], 0, 0
    for orbit in cube.orbits:
        pieces = range(first, first := first + orbit.size)
        valid_pieces = {
            np.roll(faces[list(cube.pieces[piece])], ori).tobytes(): (int(cube.labels[piece]), ori)
            for piece in pieces
            for ori in range(orbit.orientations)
        }
        tables += [
            (slice(start, start := start + len(cube.pieces[p])), valid_pieces) for p in pieces
        ]
    return bytes(itertools.chain(*cube.pieces)), tables


def _identify_pieces(cube: Cube, faces: bytes) -> list[tuple[int, int] | None]:
    order, tables = _build_piece_tables(cube)
    ordered_faces = order.translate(faces.ljust(256))
    return [valid_pieces.get(ordered_faces[span]) for span, valid_pieces in tables]


@cache
def get_rotated_schemes(size: int) -> frozenset[str]:
    """The letters on the six faces, for each rotation of the solved cube."""
    first_stickers = geometry.get_rotations(size)[:, :: size * size]
    return frozenset("".join(FACES[face] for face in row) for row in first_stickers // size**2)


def find_scheme(symbols: Symbols, cube: Cube) -> Symbols:
    """The symbol of each face of the solved cube."""
    scheme = _find_scheme_as_held(symbols, cube.size)
    if not cube.anchors or len(set(scheme)) < 6:
        return scheme
    # Every rotation of this puzzle is solved. Choosing one by the symbols alone gives two
    # cubes with the same colors the same piece numbers, which `target` requires.
    orders = get_rotated_schemes(cube.size)
    rotations = ([scheme[FACES.index(face)] for face in order] for order in orders)
    return min(rotations, key=lambda faces: [(_SYMBOL_PRIORITY.get(s, 2), s) for s in faces[:2]])


def _find_scheme_as_held(symbols: Symbols, size: int) -> Symbols:
    """By the centers, or on an even cube by the DLB corner."""
    if size % 2:
        return symbols[size * size // 2 :: size * size]
    corners = geometry.get_piece_orbits(size)[0].tolist()
    scheme = [""] * 6
    for sticker in next(c for c in corners if min(c) >= 3 * size * size):
        color = symbols[sticker]
        neighbor_counts = Counter(
            symbols[s] for c in corners if color in [symbols[s] for s in c] for s in c
        )
        face = sticker // (size * size)
        # Opposite colors never share a corner.
        scheme[face] = color
        scheme[face - 3] = min(sorted(set(symbols)), key=neighbor_counts.__getitem__)
    return scheme


@lru_cache(maxsize=256)
def _build_face_table(scheme: str) -> bytes:
    return _convert_to_faces(list(map(chr, range(256))), scheme)


def _convert_to_faces(symbols: Symbols, scheme: Symbols) -> bytes:
    """Each sticker's face index; 6 for a symbol outside `scheme`."""
    if isinstance(symbols, str) and symbols.isascii() and isinstance(scheme, str):
        return symbols.encode().translate(_build_face_table(scheme))
    face_by_symbol = {symbol: face for face, symbol in enumerate(scheme)}
    return bytes([face_by_symbol.get(symbol, 6) for symbol in symbols])


def has_uniform_faces(symbols: Symbols) -> bool:
    face_length = len(symbols) // 6
    return all(len(set(face)) == 1 for face in itertools.batched(symbols, face_length, strict=True))


def build_state(cube: Cube, symbols: Symbols, scheme: Symbols) -> State | None:
    """The state that the stickers show in `scheme`; None unless it is solvable."""
    pieces = _identify_pieces(cube, _convert_to_faces(symbols, scheme))
    if None in pieces:
        return None
    perm, ori = map(list, zip(*pieces, strict=True))
    if find_violation(cube, perm, ori):
        return None
    return State(np.array(perm, np.uint8), np.array(ori, np.uint8), cube)


def find_invalid_pieces(cube: Cube, symbols: Symbols) -> list[int]:
    """The positions whose stickers match no piece."""
    pieces = _identify_pieces(cube, _convert_to_faces(symbols, find_scheme(symbols, cube)))
    return [position for position, piece in enumerate(pieces) if piece is None]


def build_input_error(cube: Cube, symbols: Symbols) -> InputError:
    """For stickers that `build_state` rejected."""
    cause = _describe_violation(cube, symbols)
    for count in (1, 2):
        if repairs := list(itertools.islice(_find_repairs(cube, symbols, count), 2)):
            changes = " and ".join(
                f"{_format_sticker(cube.size, s)} from {symbols[s]!r} to {c!r}"
                for s, c in repairs[0]
            )
            cause += f". Changing {changes} makes it valid" * (len(repairs) == 1)
            break
    return InputError(cause)


def _describe_violation(cube: Cube, symbols: Symbols) -> str:
    size, counts = cube.size, Counter(symbols)
    if wrong_counts := [(s, n) for s, n in counts.most_common() if n != size * size]:
        details = ", ".join(
            f"{s[:12]!r} occurs {n} time{'s' * (n > 1)}" for s, n in wrong_counts[:4]
        )
        return f"each of six colours must occur {size * size} times, but {details}"
    scheme = find_scheme(symbols, cube)
    if len(set(scheme)) < 6:
        if size % 2 == 0:
            return "the corners do not fit three pairs of opposite colours"
        duplicate = max(scheme, key=scheme.count)
        faces = " and ".join(face for face, s in zip(FACES, scheme, strict=True) if s == duplicate)
        return f"the centres of {faces} are the same colour, {duplicate!r}"

    kinds = [orbit.name for orbit in cube.orbits for _ in range(orbit.size)]

    def format_stickers(position: int) -> str:
        return " ".join(_format_sticker(size, sticker) for sticker in cube.pieces[position])

    def format_piece(position: int) -> str:
        colors = "/".join(symbols[sticker] for sticker in cube.pieces[position])
        return f"the {kinds[position]} {colors!r}"

    pieces = _identify_pieces(cube, _convert_to_faces(symbols, scheme))
    if None in pieces:
        position = pieces.index(None)
        return f"{format_piece(position)} at stickers {format_stickers(position)} cannot exist"
    perm, ori = map(list, zip(*pieces, strict=True))
    for position, piece in enumerate(perm):
        if perm[: position + 1].count(piece) > (allowed := int((cube.labels == piece).sum())):
            frequency = "twice" if allowed == 1 else "too often"
            location = f"at {format_stickers(perm.index(piece))} and at {format_stickers(position)}"
            return f"{format_piece(position)} occurs {frequency}: {location}"
    cause = find_violation(cube, perm, ori)
    displaced = np.flatnonzero(np.logical_or(ori, cube.labels != perm)).tolist()
    location = f", at {' and '.join(map(format_stickers, displaced))}" * (len(displaced) <= 2)
    return f"no moves solve this cube: {cause}{location}"


def _find_repairs(
    cube: Cube, symbols: Symbols, count: int
) -> Iterator[tuple[tuple[int, str], ...]]:
    """Each change of `count` stickers, as (sticker, symbol) pairs, that gives a valid cube."""
    counts, size = Counter(symbols), cube.size
    colors = [symbol for symbol, _ in counts.most_common(6)]
    surplus = counts.copy()
    surplus.subtract(dict.fromkeys(colors, size * size))
    if (+surplus).total() > count:
        return
    invalid_positions = set(find_invalid_pieces(cube, symbols))
    position_by_sticker = cube.sticker_positions[:, 0].tolist()
    # A change to the stickers that fix the color scheme can repair any number of pieces.
    scheme_positions = {cube.num_positions, *cube.anchors}
    for stickers in itertools.combinations(range(len(symbols)), count):
        touched = {position_by_sticker[sticker] for sticker in stickers}
        if not (invalid_positions <= touched or touched & scheme_positions):
            continue
        replacements = Counter(symbols[sticker] for sticker in stickers)
        replacements.subtract(surplus)
        if min(replacements.values()) < 0:
            continue
        for new_symbols in set(itertools.permutations(replacements.elements())):
            changes = dict(zip(stickers, new_symbols, strict=True))
            repaired = [changes.get(i, symbol) for i, symbol in enumerate(symbols)]
            all_differ = all(symbols[sticker] != symbol for sticker, symbol in changes.items())
            if all_differ and build_state(cube, repaired, find_scheme(repaired, cube)):
                yield tuple(changes.items())
