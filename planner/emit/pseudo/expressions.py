"""Index expressions, kept as sums of terms so that they can be added and still print plainly.

An expression prints as Python. A table that it looks up is written out in it between « and », so that the
text alone tells how much there is to read; the listing later gives long tables names.
"""

import re
from dataclasses import dataclass

TABLE = re.compile("«([^»]*)»")
INLINE_TABLE = 32
"""The most characters of a table that stands where it is used."""
_NAMED_TABLE = 100  # the effort of looking up a table that stands at the end of the listing
_DIVISION = 20  # the effort of reading a `//` or a `%`
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


@dataclass(frozen=True)
class Expression:
    """`constant` plus, for each (factor, text) of `terms`, their product.

    >>> i = term("i")
    >>> print((i * 4 + 2) * 3 - i, "and", (i + 1) // 2 * 8)
    11 * i + 6 and 8 * ((i + 1) // 2)
    """

    constant: int = 0
    terms: tuple[tuple[int, str], ...] = ()

    def __add__(self, other: "Expression | int") -> "Expression":
        other = _expression(other)
        factors = {text: factor for factor, text in self.terms}
        for factor, text in other.terms:
            factors[text] = factors.get(text, 0) + factor
        terms = tuple((factor, text) for text, factor in factors.items() if factor)
        return Expression(self.constant + other.constant, terms)

    def __sub__(self, other: "Expression | int") -> "Expression":
        return self + _expression(other) * -1

    def __mul__(self, other: "Expression | int") -> "Expression":
        other = _expression(other)
        if self.terms and other.terms:
            return term(f"{self.operand} * {other.operand}")
        whole, by = (self, other.constant) if self.terms else (other, self.constant)
        return Expression(whole.constant * by, tuple((f * by, text) for f, text in whole.terms if by))

    def __floordiv__(self, divisor: int) -> "Expression":
        if divisor == 1 or not self.terms:
            return Expression(self.constant // divisor, self.terms)
        return term(f"{self.operand} // {divisor}")

    def __mod__(self, divisor: int) -> "Expression":
        rest = Expression(self.constant % divisor, tuple(pair for pair in self.terms if pair[0] % divisor))
        return term(f"{rest.operand} % {divisor}") if rest.terms else rest

    def __str__(self) -> str:
        parts = [(f, text if f == 1 else f"{abs(f)} * {_operand(text)}") for f, text in self.terms]
        parts = [(f, text.removeprefix("1 * ") if f == -1 else text) for f, text in parts]
        if self.constant != 0 or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        parts.sort(key=lambda part: part[0] < 0)
        text = " ".join(f"{'-' if factor < 0 else '+'} {text}" for factor, text in parts)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"

    @property
    def operand(self) -> str:
        """The text, in parentheses unless it is one name, number or look-up."""
        return _operand(str(self))

    @property
    def names(self) -> set[str]:
        """The variables in it."""
        return names_in(str(self))

    @property
    def effort(self) -> int:
        """How much there is to read."""
        return reading_effort(str(self))


def names_in(text: str) -> set[str]:
    """The words of some code."""
    return set(re.findall(r"[a-z]\w*", TABLE.sub("", text)))


def reading_effort(text: str) -> int:
    """Two for each character of code, and one for each of a table. Divisions and named tables cost more."""
    tables = TABLE.findall(text)
    named = sum(len(table) > INLINE_TABLE for table in set(tables))
    code = 2 * (len(text) - sum(map(len, tables))) + _DIVISION * (text.count("%") + text.count("//"))
    return code + sum(map(len, set(tables))) + _NAMED_TABLE * named


def term(text: str) -> Expression:
    """The expression that is just `text`, which must bind at least as tightly as a product."""
    return Expression(0, ((1, text),))


def choice(condition: str, then: Expression, otherwise: Expression) -> Expression:
    """`then` if `condition` holds, else `otherwise`."""
    return then if then == otherwise else term(f"({then} if {condition} else {otherwise})")


def look_up(table: object, *indices: Expression) -> Expression:
    """An entry of a list, or of a list of lists."""
    return term(f"«{table}»" + "".join(f"[{index}]" for index in indices))


def _expression(value: Expression | int) -> Expression:
    return value if isinstance(value, Expression) else Expression(int(value))


def _operand(text: str) -> str:
    outside = TABLE.sub("", text)
    found = 1
    while found:
        outside, found = _BRACKETED.subn("", outside)
    return f"({text})" if " " in outside or outside.startswith("-") else text
