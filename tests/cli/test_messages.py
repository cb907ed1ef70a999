import logging

import pytest

from cubejax.cli.messages import NoteHandler, convert_keywords_to_flags
from cubejax.cli.solve import Flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("raise `max_width` or `budget`", "raise --max-width or --budget"),
        ('`metric="htm"`, `width=4`', "--metric htm, --width 4"),
        ('`moves="R U"`', '--moves "R U"'),
        ("`table=False` or `table=True`", "--no-table or --table"),
        ("`perm` and `cube.parse(text)`", "`perm` and `cube.parse(text)`"),
    ],
)
def test_only_the_names_of_flags_are_converted(message, expected, capsys):
    assert convert_keywords_to_flags(message, Flags) == expected
    NoteHandler(Flags).emit(logging.makeLogRecord({"msg": message}))
    assert capsys.readouterr().err == f"{expected}\n"


def test_an_invalid_line_names_the_flag_in_every_output(command, tmp_path):
    link = "https://img.example/cube.php?pzl=5&alg=R"
    (source := tmp_path / "cubes.txt").write_text(f"R\n{link}\n")
    _, output, error = command("solve", "--input", source, "--json", "--csv", tmp_path / "out.csv")
    for text in (output, error, (tmp_path / "out.csv").read_text()):
        assert "read it with --puzzle cube5" in text
