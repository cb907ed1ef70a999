"""Library messages name keyword arguments in backticks; a command prints them as its flags."""

import logging
import re
import sys
from dataclasses import fields

_KEYWORD = re.compile(r"`(\w+)(?:=([^`]+))?`")


def convert_keywords_to_flags(message: str, flags_type: type) -> str:
    """Rewrite `max_width` as --max-width, and `metric="htm"` as --metric htm.

    A name that is not a field of the command's dataclass `flags_type` is left unchanged.
    """
    flag_names = {field.name for field in fields(flags_type)}

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flag_names:
            return match[0]
        flag = name.replace("_", "-")
        if value in (None, "True", "False"):
            return f"--{'no-' * (value == 'False')}{flag}"
        return f"--{flag} " + re.sub(r"""^(["'])([\w./:-]+)\1$""", r"\2", value)

    return _KEYWORD.sub(format_flag, message)


class NoteHandler(logging.Handler):
    """Prints the library's log records on standard error."""

    def __init__(self, flags_type: type) -> None:
        super().__init__()
        self.flags_type = flags_type

    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is looked up on each call, because a progress bar replaces it.
        print(convert_keywords_to_flags(record.getMessage(), self.flags_type), file=sys.stderr)
