"""magiccube as an independent cube, and ways to launch the commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import magiccube

ROOT = Path(__file__).parents[1]
OPTIMIZED = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}
"""The environment of a command that computes for longer than it compiles."""
SOLVED = "".join(face * 9 for face in "URFDLB")
_WARNING_FILTERS = "error::DeprecationWarning,error::PendingDeprecationWarning,error::FutureWarning"
_TO_FACES, _TO_COLORS = str.maketrans("WRGYOB", "URFDLB"), str.maketrans("URFDLB", "WRGYOB")


def _reorder_faces(stickers, source, target):
    face_length = len(stickers) // 6
    return "".join(stickers[source.index(face) * face_length :][:face_length] for face in target)


def get_reference_facelets(moves, facelets=None, size=3):
    """URFDLB facelets after `moves`, according to magiccube."""
    start = facelets and _reorder_faces(facelets, "URFDLB", "ULFRBD").translate(_TO_COLORS)
    cube = magiccube.Cube(size, start, hist=False)
    if moves:
        cube.rotate(re.sub("[xyz]", lambda rotation: rotation[0].upper(), moves))
    return _reorder_faces(cube.get().translate(_TO_FACES), "ULFRBD", "URFDLB")


def has_uniform_faces(facelets):
    face_length = len(facelets) // 6
    return all(len(set(facelets[face * face_length :][:face_length])) == 1 for face in range(6))


def relabel_by_centers(facelets):
    return facelets.translate(str.maketrans(facelets[4::9], "URFDLB"))


def launch_python(*arguments, env=None, **options):
    """`python ARGUMENTS` in the checkout, with its output piped."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"PYTHONWARNINGS": _WARNING_FILTERS} | (env or {}),
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def wait_for_exit(process, stdin=None):
    try:
        output, error_output = process.communicate(stdin, timeout=300)
    finally:
        process.kill()
    return process.returncode, output, error_output
