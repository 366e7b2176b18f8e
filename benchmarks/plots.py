"""The suite's plots."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter


def draw(by_strategy: dict[str, list[float]], gaps: dict[str, list[float]], seconds: list[float]) -> bytes:
    """A PNG: each strategy against the best plan, the best plan against the bound, and planning times."""
    figure = Figure(figsize=(14, 4.5), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    for axes, series, label in (
        (left, by_strategy, "cycles over best"),
        (middle, gaps, "best over lower bound"),
    ):
        for name, values in series.items():
            axes.step(
                sorted(values),
                [100 * (n + 1) / len(values) for n in range(len(values))],
                where="post",
                label=name,
            )
        axes.set(xscale="log", xlabel=label, ylabel="% of problems at or under")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter() if axes is left else StrMethodFormatter("{x:g}"))
        axes.legend(loc="lower right")
        axes.grid(alpha=0.3)
    right.hist(seconds, bins=30)
    right.set(xlabel="seconds to plan", ylabel="problems")
    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return png.getvalue()
