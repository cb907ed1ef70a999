"""Removes what phones, timers and other programs add around a cube.

Characters are replaced one for one, so that a column in a message is a column of the input.
"""

import re

from cubejax.errors import InputError

MAX_TEXT_LENGTH = 2_000_000

_SPACES = "\t\r\xa0\u1680\u2028\u2029\u202f\u205f\u2060\u3000\ufeff\xad\ufe0f" + "".join(
    map(chr, [*range(0x2000, 0x2010), *range(0x202A, 0x202F)])
)
_ARROWS = "\u2192\u21d2\u2794\u279c\u27a1\u27f6"
_PRIMES = (
    "`\xb4\u02b9\u02bb\u02bc\u02bd\u02be\u02bf\u02c8\u02ca\u02cb\u0301\u0374\u0384\u055a\u05f3"
    "\u1fbd\u1fbf\u1ffd\u1ffe\u2018\u2019\u201b\u2032\u2035\u275b\u275c\ua78b\ua78c"
)
_TO_ASCII = (
    {0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)}  # Full-width forms.
    | dict.fromkeys(map(ord, _SPACES + _ARROWS), " ")
    | dict.fromkeys(map(ord, _PRIMES), "'")
    | dict.fromkeys(map(ord, "\u201c\u201d"), '"')
    | dict.fromkeys(map(ord, "\u2212\u2013\u2011\u207b"), "-")
    | dict.fromkeys(map(ord, "\xd7\xb7\u22c5"), "*")
    | str.maketrans("\xb9\xb2\xb3\u3001", "123,")
)
_TIME = r"\d+(?::\d\d)*[.,]\d+\+?"
NUMBERING = re.compile(r" *+(?:\d{1,9}[.):]|\(\d{1,9}\))(?!\d)")
_RESULT = rf"(?:DN[FS](?:\({_TIME}\))?|{_TIME})(?:=[\d.:+]+)?"
# A timer's comment may contain brackets; the two spaces before the scramble mark its end.
_TIMER_COMMENT = r"(?:\[.{0,2000}?\](?=\)?  )|\[.{0,2000}?\])?"
TIMER_ROW = re.compile(
    rf"{NUMBERING.pattern} *+\(?{_RESULT}{_TIMER_COMMENT}(?:\){_TIMER_COMMENT})?(?= )"
)
_LABEL = re.compile(r" *+(?:scramble|facelets)[ #\d]{0,12}:", re.IGNORECASE)
_COUNT = r"\d{1,9} ?(?:[fqsh]|[hqsf]tm|[HQSF]TM|moves?)?\*?"
_ANNOTATION = re.compile(
    r"@\d{4}-\d\d-\d\d[ \d:]*+$"  # A timer's date.
    r"|@\d[\d.]*+(?:m?s)?(?![\w-])"  # A smart cube's timestamp.
    r"|[-=]>"
    r"|\x1b\[[\d;]{0,30}m"  # A terminal's color code.
    rf"|\({_COUNT}(?:, ?{_COUNT}){{0,3}}\)(?=\s*+(?:$|//|#))"  # A length note.
)
_ARRAY_REPR = re.compile(
    r"\s*+[\w.]{0,15}(?:[aA]rray|tensor)\((\[.*\])(?:,[^\[\]]{1,80})?\)\s*+", re.DOTALL
)
# As in [np.int64(3), 4.0].
_SCALAR_SYNTAX = re.compile(r"\bnp\.\w{1,9}(?=\()|(?<=\d)\.0*+(?=[\s,\]])")
# A closing quote is one that a comma or the end follows, so 'R'' is the move R'.
_LIST_ITEM = re.compile(r"""\s*+(["'])([^",]*?)\1\s*+(?:,|$)""")
_QUOTED_TEXT = re.compile(r"""\s*+(["'])(.*)\1\s*+$""", re.DOTALL)


def _blank_match(match: re.Match[str]) -> str:
    return " " * len(match[0])


def clean_text(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"the text is too long: the limit is {MAX_TEXT_LENGTH:,} characters")
    if not (text.isascii() and text.isprintable()) or "`" in text:
        text = text.translate(_TO_ASCII)
    if array := _ARRAY_REPR.fullmatch(text):
        text = " " * array.start(1) + array[1]
    if text.lstrip().startswith("["):
        text = _SCALAR_SYNTAX.sub(_blank_match, text)
    text = _remove_quotes(text)
    if prefix := TIMER_ROW.match(text) or NUMBERING.match(text) or _LABEL.match(text):
        text = _blank_match(prefix) + text[prefix.end() :]
    return _ANNOTATION.sub(_blank_match, text)


def _remove_quotes(text: str) -> str:
    """A Python or JSON list of strings, or one string, without its punctuation."""
    inner = text.strip()
    if inner[:1] + inner[-1:] in ("[]", "()"):
        inner = inner[1:-1]
    if inner.lstrip()[:1] not in ("'", '"'):
        return text
    offset, items = 0, [" " * text.index(inner)]
    while match := _LIST_ITEM.match(inner, offset):
        items.append((" " * (match.start(2) - offset) + match[2]).ljust(len(match[0])))
        offset = match.end()
    if not inner[offset:].strip():
        return "".join(items)
    return " " * quoted.start(2) + quoted[2] if (quoted := _QUOTED_TEXT.match(text)) else text
