import io
import json
import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cubejax as cj
from cubejax.notation.files import read_file
from cubejax.notation.reader import join_arguments
from cubejax.puzzles.text.links import build_twizzle_link
from tests.helpers import SOLVED, get_reference_facelets, relabel_by_centers

CUBE = cj.cube(3)
TWIZZLE = "https://alpha.twizzle.net/edit/?"
SCRAMBLE = "F2 L' U B D2 R' F U' L2 B' D R"
FACELETS = get_reference_facelets(SCRAMBLE)
FACES = dict(zip("URFDLB", (FACELETS[i : i + 9] for i in range(0, 54, 9)), strict=True))
MOVES = [
    name + amount
    for name in (*"URFDLBMESxyz", "Rw", "Uw", "Fw", "Lw", "Dw", "Bw")
    for amount in ("", "'", "2")
]
scrambles = st.lists(st.sampled_from(MOVES), max_size=30).map(" ".join)


def read_facelets(text, **options):
    return cj.read_cube(text, **options).facelets


def format_net(faces, gap="", indent="    "):
    def format_row(names, r):
        return " ".join(gap.join(faces[name][3 * r : 3 * r + 3]) for name in names)

    lines = [
        indent * (len(names) == 1) + format_row(names, r)
        for names in ("U", "LFRB", "D")
        for r in range(3)
    ]
    return "\n".join(lines)


def replace_stickers(facelets, **stickers):
    letters = list(facelets)
    for name, letter in stickers.items():
        letters["URFDLB".index(name[0]) * 9 + int(name[1]) - 1] = letter
    return "".join(letters)


def test_the_shared_typed_cubes(shared_data):
    for row in map(json.loads, (shared_data / "typed_cubes.jsonl").read_text().splitlines()):
        if "facelets" in row:
            assert read_facelets(row["text"]) == row["facelets"], row["name"]
        else:
            with pytest.raises(cj.InputError) as error:
                read_facelets(row["text"])
            assert any(word in str(error.value) for word in row["error_names_one_of"]), row["name"]


@given(scrambles)
def test_scrambles_agree_with_magiccube(text):
    assert read_facelets(text) == get_reference_facelets(text)
    assert read_facelets(text.replace(" ", "")) == get_reference_facelets(text)
    assert read_facelets(get_reference_facelets(text)) == get_reference_facelets(text)


@settings(max_examples=15)
@given(scrambles)
def test_parse_gives_the_cube_as_held(text):
    assert cj.apply_moves(CUBE.solved, CUBE.parse(text)).facelets() == relabel_by_centers(
        get_reference_facelets(text)
    )
    sliced = cj.cube(3, metric="slice")
    assert cj.apply_moves(sliced.solved, sliced.parse(text)).facelets() == get_reference_facelets(
        text
    )


@pytest.mark.parametrize("size", [4, 5])
def test_big_cube_notation(size):
    text, cube = "Rw 2U' 3Fw2 x 2L B 3Dw' y2 3R", cj.cube(size)
    assert read_facelets(text, puzzle=cube) == get_reference_facelets(text, size=size)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R'2 U5 F-1 Di L0 B^-1", "R2 U F' D' B'"),
        ("r u' 2R 3Rw 1-2Fw X Y'", "Rw Uw' M' x Fw x y'"),
        ("R\u2018 U\u02bc F\u00b2 \uff24\uff07\u200b", "R' U' F2 D'"),
        ("(R U)2' (F)' (D)*3", "U' R' U' R' F' D'"),
        ("[R: [U, F]]2", "R U F U' F' R' R U F U' F' R'"),
        ("[R: U, F]", "R U F U' F' R'"),
        ("[R, U, F']", "R U F'"),
        ("R /* a (note */ U . F // D\nL # B", "R U F L"),
        ("R U (20f*, 28q)", "R U"),
        ("R U (2 moves)", "R U"),
        ("3) R U", "R U"),
        ("(R U) x2 F-", "R U x2 F'"),
        ("Scramble 2: R U", "R U"),
        ("(3) R U", "R U"),
        ("2. 13.42+[a [b] R]   R2 U   @2025-01-16 08:49:47", "R2 U"),
        ("7. DNF(1:09.99)\tR2 U", "R2 U"),
        ('["R", "U\'"]', "R U'"),
        ("['R'', 'U']", "R' U"),
        ("\u201cR U\u2019\u201d", "R U'"),
        ("[0, 8, 5]", "R U' B"),
        ("1 6 1", "L R' L"),
        ("https://alg.cubing.net/?alg=F&setup=R-_%5BU,_F%5D", "R' U F U' F'"),
        ("https://alg.cubing.net/?alg=R_U-&type=alg", "U R'"),
        ("https://alpha.twizzle.net/edit/?setup-alg=R%27+U2%20F", "R' U2 F"),
        (build_twizzle_link(3, "R' U2", "U2 R"), "R' U2"),
        (f"{TWIZZLE}experimental-setup-alg=R+U&alg=U%27+R%27", "R U"),
        (f"{TWIZZLE}alg=R+U&experimental-setup-anchor=end", "U' R'"),
        (f"{TWIZZLE}puzzle-description=c+f+0.333333&alg=1-2Fw", "Fw"),
        ("solves.example/?puzzle=3x3&alg=D_F-&scramble=F_D-", "F D'"),
        ("https://img.example/cube.php?pzl=3&case=RU2", "U2 R'"),
        (f"https://img.example/cube.php?fd={get_reference_facelets('R').lower()}", "R"),
        ("R -> U'->F \u2192 D => L - B", "R U' F D L B"),
        ("R^2*U^-1 \xb7 F^(-1) * D^{2}", "R2 U' F' D2"),
        ("RW UW' F\u1fbf D\u02ca", "Rw Uw' F' D'"),
        ("UB-L2R-D", "U B' L2 R' D"),
        ("R-U'-F2", "R U' F2"),
        ("RUF-D-LBUR-F-DLUBRFU-D-BLU", "R U F' D' L B U R' F' D L U B R F U' D' B L U"),
        ("R@0 U'@215 F2@1.5s", "R U' F2"),
        ("array([0, 8, 5], dtype=int32)", "R U' B"),
        ('{"scramble": "R U"}', "R U"),
        ("[R U, F D] [L B, R U] " * 7, "R U F D U' R' D' F' L B R U B' L' U' R' " * 7),
        ("R2 U2 F2 D2 L2 B2 " * 9, "R2 U2 F2 D2 L2 B2 " * 9),
        ("R U " * 27, "R U " * 27),
        ("RiUiFiDiLiBi" * 4, "R' U' F' D' L' B' " * 4),
        ("", ""),
    ],
)
def test_spellings_of_moves(text, expected):
    assert read_facelets(text) == get_reference_facelets(expected.strip())


def to_deepcubea(faces):
    return [
        "UDLRBF".index(faces[face][3 * row + column])
        for face in "UDLRBF"
        for column in range(3)
        for row in (2, 1, 0)
    ]


WORDS = dict(zip("URFDLB", ("white", "Red", "green", "yellow", "orange", "blue"), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        f" {FACELETS}\r\n",
        f'"{FACELETS}"  ',
        f"4. {FACELETS}  # mine",
        " ".join(FACELETS),
        "/".join(FACES.values()).lower(),
        "\n".join(FACES.values()),
        str(list(FACELETS)),
        str([list(face) for face in FACES.values()]),
        FACELETS.translate(str.maketrans("URFDLB", "123456")),
        " ".join(FACES.values()).translate(str.maketrans("URFDLB", "012345")),
        FACELETS.translate(str.maketrans("URFDLB", "xyzwrb")),
        FACELETS.translate(str.maketrans("URFDLB", "⬜🟥🟩🟨🟧🟦")),
        ", ".join(WORDS[letter] for letter in FACELETS),
        "".join(FACES[face] for face in "ULFRBD"),
        ", ".join(f"{face}: {FACES[face]}" for face in "FBUDLR"),
        FACELETS.translate(str.maketrans("URFDLB", "+-*/.#")),
        format_net(FACES),
        format_net(FACES, gap=" ", indent=""),
        "".join(FACES[face] for face in "UFRBLD"),
        FACELETS.translate(str.maketrans("URFDLB", "RrBbWw")),
        str(FACES),
        str({face: list(row) for face, row in FACES.items()}),
        str(np.array(list(FACELETS)).reshape(6, 3, 3)),
        repr(np.array(to_deepcubea(FACES), np.float32).reshape(6, 9)),
        str(list(np.array(to_deepcubea(FACES)))),
        str(to_deepcubea(FACES)),
        str([9 * color + i % 9 for i, color in enumerate(to_deepcubea(FACES))]),
    ],
)
def test_spellings_of_a_state(text):
    assert read_facelets(text) == FACELETS


def test_kociemba_cubie_arrays():
    after_f = {
        "cp": [1, 5, 2, 3, 0, 4, 6, 7],
        "co": [1, 2, 0, 0, 2, 1, 0, 0],
        "ep": [0, 9, 2, 3, 4, 8, 6, 7, 1, 5, 10, 11],
        "eo": [0, 1, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0],
    }
    assert read_facelets(json.dumps(after_f)) == get_reference_facelets("F")


def test_a_solved_cube_takes_precedence_over_other_layouts():
    assert read_facelets("U" * 9 + "LLLFFFRRRBBB" * 3 + "D" * 9) == SOLVED


def test_stickers_that_differ_between_layouts_require_a_layout():
    facelets = get_reference_facelets("R2 L2")
    text = "".join(facelets["URFDLB".index(face) * 9 :][:9] for face in "UFRBLD")
    assert read_facelets(text, layout="UFRBLD") == facelets
    with pytest.raises(cj.InputError, match="ULFRBD and UFRBLD layouts"):
        read_facelets(text)


@pytest.mark.parametrize(
    ("text", "has_note"), [("r u' f2 // Fast", True), ("r U R'", False), ("x y // red", False)]
)
def test_an_all_lower_case_scramble_has_a_note(text, has_note):
    assert ("wide" in (cj.read_cube(text).note or "")) == has_note


def test_reid_notation():
    after_f = "LF UR UB UL RF DR DB DL FU FD BR BL LFU URB UBL LDF RUF RFD DLB DBR"
    assert read_facelets(after_f) == get_reference_facelets("F")


def test_an_inferred_layout_is_reported_and_an_explicit_one_is_used():
    text = "".join(FACES[face] for face in "ULFRBD")
    assert "ULFRBD" in cj.read_cube(text).note
    assert cj.read_cube(text, layout="ULFRBD").note is None
    with pytest.raises(cj.InputError):
        read_facelets(text, layout="URFDLB")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FACELETS[:-1], "has 53"),
        (" ".join(FACELETS[:-1]), "has 53"),
        (FACELETS * 2, "has 108"),
        (FACELETS[:24], "24 stickers make a 2x2x2"),
        (str(to_deepcubea(FACES)[:-1]), "has 53"),
        (replace_stickers(FACELETS, R2="2"), "'2' occurs 1 time.*Changing R2 from '2'"),
        (
            replace_stickers(SOLVED, U1="F"),
            "'F' occurs 10 times.*Changing U1 from 'F' to 'U' makes",
        ),
        (
            replace_stickers(SOLVED, U1="D", D2="U"),
            "corner .* U1 .* cannot exist.*Changing U1 .* and D2",
        ),
        (replace_stickers(SOLVED, U8="F", F2="U"), "edge is flipped in its place, at U8 F2$"),
        (replace_stickers(SOLVED, U9="R", R1="F", F3="U"), "corner is twisted.* U9 R1 F3"),
        (replace_stickers(SOLVED, F2="R", R2="F"), "swapped"),
        (replace_stickers(SOLVED, F2="R", R8="F"), "edge .* occurs twice"),
        (replace_stickers(SOLVED, U5="F", F1="U"), "centres of U and F"),
        ("R U Q2 F", "'Q2' at column 5"),
        ("R\nU Q", "line 2, column 3"),
        ("R 2", "'2' at column 3"),
        ("R''", "column 3"),
        ("4Rw", "no move '4Rw'"),
        ("R (U [F", r"'\[' at column 6 is never closed"),
        ("(R]", "no matching opening"),
        ("[R,]", "neither"),
        ("[r] U", "rotation or a wide turn"),
        ("(R U)x2", "repeat or a rotation"),
        ("(R U) x6", "repeat or a rotation"),
        ("R-U-F", "column 2 may be a prime or a separator"),
        (f"{TWIZZLE}puzzle-description=c+f+0&alg=R", "puzzle=cube2"),
        (f"{TWIZZLE}puzzle-description=t+v+0.33&alg=R", "not a 3x3x3"),
        ("https://img.example/cube.php?pzl=5&alg=R", "puzzle=cube5"),
        ('{"event": "pyram", "scramble": "R U"}', "'pyram' is not"),
        ('["R U", "F D"]', "one cube, but found 2"),
        (json.dumps([[250, 10, 20]] * 54), "RGB"),
        ('{"cp": [0], "co": [], "ep": [], "eo": []}', "'cp' must be a list of 8"),
        ('{"a": ' * 51 + "{}" + "}" * 51, "limit of 50"),
        ('{"a": ' * 200_000, "limit of 50"),
        ("R /* U", "never closed"),
        ("1,12", "index 12"),
        ("R\ufffd", "UTF-8"),
        ("https://example.org/cube", "no setup"),
        ("https://alg.cubing.net/?setup=R&puzzle=4x4x4", "4x4x4"),
        ("(R U)999999", "limit"),
        ("U2 R" + "9" * 20, "unknown move"),
        ("[" * 30 + "R" + ", U]" * 30, "limit"),
        ("((R)900000)0 " * 1000, "limit"),
        ("(" * 51 + "R" + ")" * 51, "limit of 50"),
        ("R " * 1_000_001, "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_cause_and_the_position(text, cause):
    with pytest.raises(cj.InputError, match=cause):
        read_facelets(text)


def test_primes_that_the_shell_removed_are_reported(command):
    status, _, error = command("solve", *shlex.split("U F' R B' D"))
    assert (status, "double quotes" in error) == (2, True)
    assert join_arguments(["R U'", "F"]) == "R U' F"
    rows = [" ".join(face) for face in FACES.values()]
    assert read_facelets(join_arguments(rows)) == FACELETS


def test_a_scramble_of_100_000_moves():
    assert read_facelets("R U' " * 50_000) == get_reference_facelets(
        " ".join(["R U'"] * (50_000 % 63))
    )


@given(st.integers(0, 53), st.sampled_from("URFDLBQ"))
def test_one_wrong_sticker_is_rejected_with_a_correction(index, letter):
    if letter != FACELETS[index]:
        with pytest.raises(cj.InputError, match=f"to '{FACELETS[index]}' makes it valid"):
            read_facelets(FACELETS[:index] + letter + FACELETS[index + 1 :])


@settings(max_examples=500)
@given(
    st.text()
    | st.text("URFDLBwxMi'23-()[],:/* \n\"#.@?={}|;\t")
    | st.text("URFDLB ", min_size=50, max_size=58)
)
def test_any_text_gives_a_cube_or_an_input_error(text):
    try:
        entries = [*read_file(io.StringIO(text), CUBE)]
        assert all(bool(entry.reading) != bool(entry.error) for entry in entries)
        facelets = read_facelets(text)
    except cj.InputError as error:
        message = str(error)
    else:
        assert read_facelets(facelets) == facelets
        return
    assert message.isprintable()
    assert len(message) < 300
