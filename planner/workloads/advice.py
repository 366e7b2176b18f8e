"""What to change first in a workload, as plain data and in words. Every figure is the count of real plans."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..reports.explanation import LAYOUT_CAVEAT, Section, sections_text
from ..support.wording import counted
from .dearest import DearRows
from .words import LONGEST_LAYOUT, short_names, shortened

MOST_SHOWN = 10
"""The dearest problems, and the layouts, that the text and the page list. The JSON has all."""


@dataclass(frozen=True)
class Saving:
    """The `cycles` of the whole workload after one `change`, and how many that has `saved`.

    `kind` is `target`, `constraint` or `layout`, and `setting` is the column that changes. A layout changes
    for the `rows` named, to `value`, which its flag takes. Other changes hold for all rows that they suit.
    Unless all of those were `planned_again`, some kept their decisions, and a new search may gain more.
    """

    kind: str
    setting: str
    change: str
    cycles: int
    saved: int
    planned_again: bool
    rows: tuple[str, ...] = ()
    value: str | None = None


@dataclass(frozen=True)
class Advice:
    """The dearest rows of a workload of `baseline` cycles, and the `what_ifs`, the best first.

    `with_all_layouts` is the total with the best change of layout for each problem. `untried` gives the
    reason for each setting whose change has no figure. New layouts were sought for the `searched` dearest of
    the `problems` that differ. All figures leave out the `unplanned` rows.
    """

    baseline: int
    dearest: tuple[DearRows, ...]
    what_ifs: tuple[Saving, ...]
    with_all_layouts: int
    untried: dict[str, str]
    problems: int
    searched: int
    unplanned: int

    def to_dict(self) -> dict[str, Any]:
        """What `batch --explain` adds to `--json`."""
        return asdict(self) | {"text": str(self)}

    def __str__(self) -> str:
        return sections_text(
            {
                "What to change first": [*self.summary()],
                **({"The dearest rows": self._dearest(), **self.sections()} if self.dearest else {}),
            }
        )

    def summary(self) -> list[str]:
        """A sentence on the dearest rows, and one on the best change of each kind."""
        if not self.dearest:
            return ["No row takes any cycles, so there is nothing to change."]
        first = self.dearest[0]
        lines = [
            f"The dearest problem is {first.problem} ({short_names(first.rows)}): it takes {first.share:.1%} "
            f"of the {self.baseline:,} cycles, and its bottleneck is {first.limited_by}."
        ]
        for kind, plural in (
            ("layout", "layouts"),
            ("constraint", "constraints"),
            ("target", "target's fields"),
        ):
            if helpful := self._helpful(kind):
                best = helpful[0]
                where = f" for {short_names(best.rows)}" if best.rows else ""
                lines.append(
                    f"Of the {plural}, {_change(best)}{where} helps most: "
                    f"it saves {counted(best.saved, 'cycle')} ({self._percent(best.saved)})."
                )
        if self.unplanned:
            lines.append(f"All figures leave out {counted(self.unplanned, 'row')} without a plan.")
        return lines

    def sections(self) -> dict[str, Section]:
        """The paragraphs and tables on the changes, under their headings."""
        sections = {"Layouts that would help": self._layouts()}
        if constraints := self._ranked(self._of_kind("constraint")):
            sections["The constraints, one at a time"] = constraints
        sections["The target, one field at a time"] = self._ranked(self._of_kind("target")) + self._untried()
        return sections

    def _of_kind(self, kind: str) -> list[Saving]:
        return [one for one in self.what_ifs if one.kind == kind]

    def _helpful(self, kind: str) -> list[Saving]:
        return [one for one in self._of_kind(kind) if one.saved > 0]

    def _percent(self, cycles: int) -> str:
        return f"{cycles / self.baseline:.1%}"

    def _dearest(self) -> Section:
        rows: list[list[object]] = [
            [short_names(one.rows), one.problem, one.runs, one.cycles, f"{one.share:.1%}", one.limited_by]
            for one in self.dearest[:MOST_SHOWN]
        ]
        section: Section = [(["rows", "problem", "runs", "cycles", "share", "bottleneck"], rows)]
        if rest := self.dearest[MOST_SHOWN:]:
            share = self._percent(sum(one.cycles for one in rest))
            section.append(f"The rest is {counted(len(rest), 'problem')}, with {share} of the cycles.")
        return section

    def _layouts(self) -> Section:
        helpful = self._helpful("layout")
        section: Section = []
        if helpful:
            rows: list[list[object]] = [
                [short_names(one.rows), _change(one), one.saved, self._percent(one.saved)]
                for one in helpful[:MOST_SHOWN]
            ]
            saved = self.baseline - self.with_all_layouts
            section.append((["rows", "change", "saves", "of the total"], rows))
            section.append(
                f"The best change for each problem saves {counted(saved, 'cycle')} in all "
                f"({self._percent(saved)}). {LAYOUT_CAVEAT}"
            )
        else:
            section.append("No layout was found that helps.")
        if self.searched < self.problems:
            section.append(
                f"Layouts were sought for the {self.searched:,} dearest of {self.problems:,} problems."
            )
        return section

    def _ranked(self, savings: Sequence[Saving]) -> Section:
        rows: list[list[object]] = [
            [
                one.change,
                one.cycles,
                one.saved,
                self._percent(one.saved),
                "planning again" if one.planned_again else "counting decisions again",
            ]
            for one in savings
        ]
        return [(["change", "total", "saves", "of the total", "found by"], rows)] if rows else []

    def _untried(self) -> Section:
        settings: dict[str, list[str]] = {}
        for setting, reason in self.untried.items():
            settings.setdefault(reason, []).append(setting)
        phrases = [f"{', '.join(names)} ({reason})" for reason, names in settings.items()]
        return [f"Left as they are: {'; '.join(phrases)}."]


def _change(saving: Saving) -> str:
    short = shortened(saving.change, LONGEST_LAYOUT)
    return short if short == saving.change else f"{short} (the JSON has all of it)"
