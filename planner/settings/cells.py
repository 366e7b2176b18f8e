"""Values as people type them into a cell. Whatever is not text is left for the planner to check."""

import re
import unicodedata
from decimal import Decimal

from ...vertices.names import spelling

_FLAGS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0"), False
)
_DECIMAL = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
_NUMBER = re.compile(r"[+-]?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)?%?")
_LONGEST_NUMBER = 40
_BLANKS = ("", "-", "–", "—", "n/a", "null")
TWO_WAYS = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
"""A number whose one mark may stand between thousands, or be the decimal sign."""


def is_blank(value: object) -> bool:
    """Whether the cell gives no value."""
    return value is None or (isinstance(value, str) and value.strip().lower() in _BLANKS)


def guarded(text: str) -> str:
    """Text for a CSV file. An apostrophe keeps it from running as a formula, or from starting a remark.

    Text that looks guarded already gets another, so that `unguarded` gives any text back.

    >>> [guarded(text) for text in ("=1+1", "'=1+1", "# heads", "-5", "'tis")]
    ["'=1+1", "''=1+1", "'# heads", '-5', "'tis"]
    """
    bare = text.lstrip("'")
    risky = bare.startswith(("\t", "\r")) or bare.lstrip().startswith(("=", "+", "-", "@", "#", "//", "```"))
    return "'" + text if risky and not _NUMBER.fullmatch(bare) else text


def unguarded(text: str) -> str:
    """The text that `guarded` made this of."""
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def _plain(text: str) -> str:
    """Without typographic minus signs, spaces and digits, or the mark that makes a spreadsheet cell text."""
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").strip().removeprefix("'")


def _digits(text: str) -> str:
    """Without the marks between thousands that cannot be a decimal sign."""
    text = re.sub(r"(?<=[0-9])[ _'’](?=[0-9]{3}(?![0-9]))", "", _plain(text))
    if re.fullmatch(r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?", text):  # as in India
        return text.replace(",", "")
    match = re.fullmatch(
        r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}(?:\1[0-9]{3})*(?:\1[0-9]{3}|(?!\1)[.,][0-9]+)", text
    )
    return text.replace(match[1], "") if match else text


def whole_cell(value: object) -> object:
    """A whole number, perhaps with its thousands marked or with `.0` after it.

    >>> [whole_cell(text) for text in ("1,472", "1 472", "1472.0", "1.472E+03")]
    [1472, 1472, 1472, 1472]
    """
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    if value.isascii() and value.isdigit() and len(value) < _LONGEST_NUMBER:
        return int(value)
    text = _digits(value)
    if re.fullmatch(r"[1-9][0-9]{0,2}\.000", text):
        raise ValueError(f"{value!r} could be {text[:-4]} or {text[:-4]}000; write it without the point")
    if TWO_WAYS.fullmatch(text):
        text = re.sub(r"[.,]", "", text)
    if len(text) < _LONGEST_NUMBER and re.fullmatch(_DECIMAL, text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):
            return int(number)
    raise ValueError(f"{value!r} is not a whole number")


def real_cell(value: object) -> object:
    """A number with a decimal point or comma, or a fraction.

    >>> [real_cell(text) for text in ("0.125", "0,125", "1/8")]
    [0.125, 0.125, 0.125]
    """
    if not isinstance(value, str):
        return value
    text = _digits(value)
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(
            f"{value!r} could be {text.replace(',', '.')} or {text.replace(',', '')}; write one of them"
        )
    match = re.fullmatch(rf"({_DECIMAL})(?: ?/ ?([1-9][0-9]{{0,18}}))?", text)
    if not match:
        raise ValueError(f"{value!r} is not a number")
    return float(match[1].replace(",", ".")) / int(match[2] or 1)


def decimal_sign(value: object, is_whole: bool = False) -> str | None:
    """The decimal sign of whoever wrote the number, if it shows. `is_whole` says that it has no fraction.

    >>> [decimal_sign(text) for text in ("2,5", "1,234.5", "1.234.567", "1,234", "12")]
    [',', '.', ',', None, None]
    """
    text = _plain(value) if isinstance(value, str) else ""
    marks = re.findall(r"[.,]", text)
    if not marks:
        return None
    other = "." if marks[-1] == "," else ","
    if TWO_WAYS.fullmatch(text):
        return other if is_whole and not text.endswith("000") else None
    return other if marks.count(marks[-1]) > 1 else str(marks[-1])


def per_tile_cell(value: object) -> object:
    """A whole number, or one for each tile in brackets."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return [whole_cell(part) for part in value[1:-1].split(",")]
    return whole_cell(value)


def word_cell(value: object) -> object:
    """A name, such as an operation's or a type's."""
    return _plain(value) if type(value) is str else value


def flag_cell(value: object) -> object:
    """True or false, yes or no, 1 or 0."""
    if not isinstance(value, str):
        return value
    if spelling(value) not in _FLAGS:
        raise ValueError(f"{value!r} is neither true nor false")
    return _FLAGS[spelling(value)]


def sizes_cell(value: object) -> object:
    """A shape or axes, in a form that `Reduction` reads."""
    if isinstance(value, list):
        return [whole_cell(size) for size in value]
    if not isinstance(value, str):
        return whole_cell(value)
    text = _plain(value)
    if re.search(r"[0-9][, ]0[0-9]{2}(?![0-9])", text):
        raise ValueError(f"{value!r} seems to mark thousands; write each size in plain digits")
    return () if spelling(text) == "none" else re.sub(r"^([+-]?[0-9]+)\.00?$", r"\1", text)
