"""A basis of functions on a group in which every group convolution is block diagonal."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cubejax.puzzles.symmetry import SymmetryGroup


@dataclass(frozen=True, eq=False)
class Basis:
    """N blocks of D basis functions each; N x D is G, or a little more with padding."""

    elements: np.ndarray
    """[G] the order in which activations hold the group's elements."""
    stages: tuple[np.ndarray, ...]
    """Matrices, or stacks of them, that take activations into the basis one after another.
    Their columns are orthonormal, so the transposes lead back."""
    shifts: np.ndarray
    """[G, N, D, D] the map from x(h) to x(h k), for each element k, block by block."""


@cache
def build_group_basis(group: SymmetryGroup) -> Basis:
    """One dense block: G² C² multiplications per layer, and no transforms."""
    shifts = np.eye(len(group), dtype=np.float32)[group.compute_product_table().T][:, None]
    return Basis(np.arange(len(group)), (), shifts)


@cache
def build_fourier_basis(group: SymmetryGroup, staged: bool = False) -> Basis:
    """The real irreducible subspaces, packed into equal blocks.

    Equal blocks make a layer one batched matrix product with no slicing. The cube's subspaces
    fill 32 blocks of 3 exactly, for 288 C² multiplications.

    If `staged`, the transform is a fast one: over a subgroup, then over its cosets. For the
    cube that is 8 + 12 multiplications per activation instead of 96, but two passes over memory.
    """
    size, products = len(group), group.compute_product_table()
    subgroup, characters = _find_commuting_involutions(products, size**0.5 if staged else 1)
    elements = products[np.ix_(subgroup, np.unique(products[subgroup].min(0)))].ravel()
    index, cosets = np.argsort(elements), size // len(subgroup)
    products = index[products[elements]]  # With rows and results in the new order.

    # Shifts from the left commute with convolutions, so the eigenspaces of a generic
    # symmetric sum of them are the irreducible subspaces.
    mixed = np.zeros((size, size))
    mixed[products[:, elements], np.arange(size)] = np.random.default_rng(0).normal(size=(size, 1))
    first = np.kron(characters, np.eye(cosets)).reshape(-1, cosets, size)
    second = _pack_spaces(
        [_compute_eigenspaces(part @ (mixed + mixed.T) @ part.T) for part in first]
    )
    width = second.shape[2]
    second = second.reshape(len(subgroup), -1, cosets)
    rows = (second @ first).reshape(-1, width, size)
    shifts = np.einsum("nih,njhk->knij", rows, rows[:, :, products]).astype(np.float32)
    stages = (characters, second) if len(subgroup) > 1 else (second[0],)
    return Basis(elements, tuple(stage.astype(np.float32) for stage in stages), shifts)


def _find_commuting_involutions(
    products: np.ndarray, max_order: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a subgroup of order at most `max_order`, and its characters (all real) as rows."""
    subgroup, characters = np.array([0]), np.ones((1, 1))
    for element, row in enumerate(products):
        is_candidate = (
            row[element] == 0 and element not in subgroup and 2 * len(subgroup) <= max_order
        )
        if is_candidate and (row[subgroup] == products[subgroup, element]).all():
            subgroup = np.append(subgroup, row[subgroup])
            characters = np.kron([[1, 1], [1, -1]], characters) / np.sqrt(2)
    return subgroup, characters


def _compute_eigenspaces(matrix: np.ndarray) -> list[np.ndarray]:
    """Return each eigenspace as rows, the largest space first."""
    values, vectors = np.linalg.eigh(matrix)
    spaces = np.split(vectors.T, np.flatnonzero(np.diff(values) > 1e-8) + 1)
    return sorted(spaces, key=len, reverse=True)


def _pack_spaces(parts: list[list[np.ndarray]]) -> np.ndarray:
    """[parts, blocks, D, length] each part's spaces in blocks, with zeros where none fits."""
    width, length = max(spaces[0].shape for spaces in parts)
    packed = np.zeros((len(parts), length, width, length))
    filled = np.zeros((len(parts), length), int)
    for blocks, used, spaces in zip(packed, filled, parts, strict=True):
        for space in spaces:
            block = np.argmax(used + len(space) <= width)
            blocks[block, used[block] : used[block] + len(space)] = space
            used[block] += len(space)
    return packed[:, filled.any(0)]
