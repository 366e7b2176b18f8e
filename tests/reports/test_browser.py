"""What Chromium renders of a report and of a notebook's fragments."""

import re
import shutil
from dataclasses import replace

import pytest

from tilereduce.planner import Formula, Input, NoPlan, Plan, Target, plan, plan_batch, plan_sweep
from tilereduce.planner.api.results import Comparison
from tilereduce.planner.reports.html import report_page
from tilereduce.planner.reports.steps import stage_table
from tilereduce.planner.reports.tables import cell
from tilereduce.planner.workloads.pages import batch_page, sweep_page

LONG = "/encoder/layer.0/attention/output/" + "LayerNorm" * 20


@pytest.fixture(scope="module")
def tab():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser.new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Opens markup as a file. It may request nothing else, and may cause no message, error or dialog."""
    path, events = tmp_path / "page.html", []

    def record(event):
        if getattr(event, "url", None) != path.as_uri():
            events.append(event)

    def opened(markup, width=1200):
        path.write_text(markup, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    kinds = "request", "console", "pageerror", "dialog"
    for kind in kinds:
        tab.on(kind, record)
    yield opened
    for kind in kinds:
        tab.remove_listener(kind, record)
    assert not events


def boxes(scope, selector):
    return scope.locator(selector).evaluate_all("all => all.map(e => e.getBoundingClientRect().toJSON())")


def unfolded(tab):
    tab.locator("details").evaluate_all("all => all.forEach(e => e.open = true)")
    return tab


def clipped(tab):
    """The elements whose content is wider than they are, or that reach beyond the window."""
    return tab.locator("html, .scroll, .line, .line > span, .step > span").evaluate_all(
        """all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML.slice(0, 200))"""
    )


def test_every_page_opens_with_its_answer_clips_nothing_and_fits_a_phone(show, each_plan):
    tab = show(report_page(each_plan, [each_plan]) + each_plan._repr_html_(), width=1100)
    answer = tab.inner_text("#answer")
    assert f"{each_plan.cycles:,} model cycles" in answer and boxes(tab, "#answer")[0]["bottom"] < 600
    if each_plan.stages:
        compute = sum(stage.compute for stage in each_plan.stages)
        for words in (f"gap is {each_plan.gap:.2f}x", f"compute {compute:,} (", "What would help most"):
            assert words in answer
    assert tab.locator("#links").count() == (each_plan.target.chips > 1)
    assert not tab.locator("#target table").is_visible()
    assert not clipped(unfolded(tab))
    tab.set_viewport_size({"width": 360, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    drawings = boxes(tab, "svg:not(summary *), .node, .band")
    assert all(box["width"] > 2 and box["height"] > 2 for box in drawings)


def test_long_names_and_many_chips_are_not_clipped(show, comparison):
    name = "activations_of_the_layer" * 4
    formula = Formula(f"{name}_sum = sum({name} * {name} + 1, 0)", {name: Input((32, 8), "float")})
    found = plan(formula, Target(tiles=1, chips=16), strategy="gather")
    noted = replace(found, strategy=LONG, estimate=10**12, limits_hit=("beam", "boxes", "setbacks"))
    rows = Comparison([found, noted, NoPlan(LONG, LONG, 1)])
    markup = report_page(found, rows) + rows._repr_html_() + found._repr_html_() + comparison._repr_html_()
    assert not clipped(unfolded(show(markup, width=1100)))


def test_strategies_share_one_scale_with_the_bound(show, comparison):
    tab = show(report_page(comparison[0], comparison))
    rows = tab.locator("#strategies .row").all()
    assert {type(one) for one in comparison} == {Plan, NoPlan}
    per_cycle = sum(box["width"] for box in boxes(rows[0], "rect")) / comparison[0].cycles
    for row, one in zip(rows, comparison, strict=True):
        assert row.locator(".name").inner_text() == one.strategy
        if isinstance(one, NoPlan):
            assert "max_fan_in 32" in row.locator(".reason").inner_text()
            continue
        bars, (bound,) = boxes(row, "rect"), boxes(row, ".bound")
        assert bars[-1]["right"] - bars[0]["left"] == pytest.approx(one.cycles * per_cycle, abs=1)
        assert bound["left"] - bars[0]["left"] == pytest.approx(one.lower_bound * per_cycle, abs=2)
    assert "half partials" in tab.inner_text(".warning")


def test_a_far_slower_strategy_does_not_flatten_the_others(show, plans):
    quick, slow = plans("one tile"), plans("rounds")
    assert slow.cycles > 10 * quick.cycles
    first, second = show(report_page(quick, [slow])).locator("#strategies .row").all()
    assert boxes(first, "rect")[0]["width"] > 500
    assert "»" in second.text_content() and not boxes(second, ".bound")


def test_the_timeline_runs_through_every_exchange_and_pass(show, plans):
    found = plans("softmax")
    tab = show(report_page(found))
    parts = []
    for stage in found.stages:
        parts += [("sync", stage.sync), ("exchange", stage.exchange)]
        parts += [("compute", one.cycles) for one in stage.passes]
    parts = [(part, cycles) for part, cycles in parts if cycles]
    fills = tab.locator("#timeline div.step rect").evaluate_all(
        "all => all.map(e => getComputedStyle(e).fill)"
    )
    keys = tab.locator("#answer .legend i").evaluate_all(
        "all => all.map(e => getComputedStyle(e).backgroundColor)"
    )
    meaning = dict(zip(keys, ("sync", "exchange", "compute"), strict=True))
    assert [meaning[fill] for fill in fills] == [part for part, _ in parts]
    (axis,), clock = boxes(tab, ".axis"), 0
    for box, (_, cycles) in zip(boxes(tab, "#timeline div.step rect"), parts, strict=True):
        edges = [axis["left"] + axis["width"] * n / found.cycles for n in (clock, clock + cycles)]
        assert [box["left"], box["right"]] == pytest.approx(edges, abs=1)
        clock += cycles
    assert clock == found.cycles
    for shown, stage in zip(tab.locator("#timeline details").all(), found.stages, strict=True):
        rows = shown.locator("div.step").all_inner_texts()[bool(stage.exchange) :]
        for row, one in zip(rows, stage.passes, strict=True):
            assert one.computes[0] in row and f"{one.cycles:,}" in row.split()


def test_a_plan_in_many_rounds_shows_its_first(show, plans):
    tab = show(report_page(plans("rounds")))
    assert "Stages 3–40, added up" in tab.inner_text("#timeline")
    assert tab.locator("#timeline details").count() == 2
    last = tab.locator("#table-of-stages td:first-child").get_by_text("40")
    assert not last.is_visible()
    tab.click("#table-of-stages summary")
    assert last.is_visible()


def test_the_tree_goes_back_as_far_as_its_rows_can_be_read(show, plans):
    tab = unfolded(show(report_page(plans("binary"))))
    assert "150 → 75 → 38 → 19 → 10 → 5 → 3 → 2 → 1" in tab.inner_text("#reduction-tree summary")
    assert tab.locator(".band").all_inner_texts() == ["38 tiles"]
    assert [len(boxes(level, ".node")) for level in tab.locator(".level").all()] == [0, 19, 10, 5, 3, 2, 1]


def test_a_square_of_a_map_is_its_tile(show, plans):
    found = plans("chip")
    tab = unfolded(show(report_page(found)))
    picture = tab.locator("#memory .map").first
    picture.scroll_into_view_if_needed()
    box = picture.bounding_box()
    fullest = int(re.search(r"Tile (\d+) is fullest", tab.inner_text("#memory"))[1])
    side = box["width"] / 64
    assert box["height"] == pytest.approx(23 * side, abs=1)
    point = [box["x"] + (fullest % 64 + 0.5) * side, box["y"] + (fullest // 64 + 0.5) * side]
    tip = tab.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", point)
    assert re.match(f"{found.peak_bytes:,} bytes: tiles? {fullest}\\b", tip)


def test_names_stay_text(show, plans):
    found = plans("markup")
    failed = NoPlan(found.strategy, found.strategy, found.lower_bound)
    tab = unfolded(show(report_page(found, [found, failed]) + found._repr_html_()))
    assert not tab.locator("img").count()
    for selector in ("#strategies .name", ".reason", "#strategies td", "#runners-up b", "dd:last-child"):
        assert '<img src=x onerror="alert(1)">&amp;</style>' in tab.inner_text(selector)


@pytest.mark.parametrize(("ink", "paper"), [("rgb(17, 17, 17)", "#fff"), ("rgb(238, 238, 238)", "#111")])
def test_fragments_take_the_theme_and_leave_the_page_alone(show, comparison, ink, paper):
    host = f'<!doctype html><meta charset="utf-8"><body style="color:{ink};background:{paper}">'
    tab = show(host + comparison._repr_html_() + comparison[0]._repr_html_())
    colours = "all => [...new Set(all.map(e => getComputedStyle(e).color))]"
    assert tab.locator("p, td, th, dd, li, .name, .bound").evaluate_all(colours) == [ink]
    selectors = tab.evaluate(
        """() => {
            const leaves = rule => rule.selectorText?.split(",") ?? [...rule.cssRules].flatMap(leaves);
            return [...document.styleSheets].flatMap(leaves);
        }"""
    )
    assert {selector.split()[0] for selector in selectors} == {".tilereduce"}


FORMULA = "out = " + " + ".join(f"sum(activations * {n}.5, 0)" for n in range(2))


@pytest.fixture(scope="module")
def batch():
    carried = {f"a_carried_column_{n}": LONG for n in range(12)}
    rows = [
        {"name": LONG, "shape": "9x130", "axes": 1, "count": 3, **carried},
        {"name": "formula", "formula": FORMULA, "inputs": "activations=12x8"},
        {"name": LONG, "shape": "8", "axes": 3},
    ]
    return plan_batch(rows, target="mk1", tiles=4, sync_cycles=50)


def test_a_batch_names_its_target_splits_its_rows_and_opens_their_stages(show, batch):
    tab = show(batch_page(batch, LONG, batch.explanation()), width=1100)
    assert f"{batch.cycles:,} model cycles" in tab.locator("p").first.inner_text()
    assert "mk1 with 4 tiles, sync_cycles 50" in tab.inner_text("#target")
    for shown, row in zip(tab.locator("details").all(), batch.rows[:2], strict=False):
        stages = row.plan["stages"]
        parts = [sum(stage[part] for stage in stages) for part in ("sync", "exchange", "compute")]
        assert shown.locator("summary .number").all_inner_texts()[2:5] == [f"{n:,}" for n in parts]
        widths = [box["width"] for box in boxes(shown, "rect")]
        assert [w / sum(widths) for w in widths] == pytest.approx(
            [n / row.cycles for n in parts if n], abs=0.01
        )
        assert not shown.locator("table").is_visible()
        shown.locator("summary").click()
        header, lines = stage_table(plan(**vars(row.problem)).stages)
        assert shown.locator("th").all_inner_texts() == header
        assert shown.locator("td").all_inner_texts() == [cell(value) for line in lines for value in line]
    assert not clipped(tab)


def test_a_sweep_with_many_long_settings_is_not_clipped(show):
    vary = {
        "formula": [FORMULA, "max(activations, 0)"],
        "exchange_bytes_per_cycle": [4, 8],
        "target": ["mk2", "bow"],
        "sync_cycles": [10**9],
    }
    sweep = plan_sweep(vary, inputs="activations=12x8", tiles=2)
    tab = show(sweep_page(sweep, LONG), width=1100)
    change = sweep.points[2].cycles / sweep.points[0].cycles - 1
    assert "less time than the baseline" in tab.locator("p").first.inner_text()
    assert "max(activations, 0) of activations=12x8" in tab.inner_text("#problem")
    assert f"{change:+.1%}" in tab.locator("tbody tr").nth(2).inner_text()
    assert tab.locator("tr.baseline").count() == 2 and not clipped(tab)
