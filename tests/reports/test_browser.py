"""What Chromium renders of a report and of a notebook's fragments."""

import shutil

import pytest

from tilereduce.planner import NoPlan, Plan, plan_batch, plan_sweep
from tilereduce.planner.reports.html import report_page
from tilereduce.planner.workloads.pages import batch_page, sweep_page

SECTIONS = [
    "Strategies",
    "Timeline",
    "Explanation",
    "Reduction tree",
    "Tile load",
    "Links",
    "Memory",
    "Target",
]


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


def test_every_page_fits_a_phone(show, each_plan):
    tab = show(report_page(each_plan, [each_plan]), width=360)
    assert tab.locator("h2").all_inner_texts() == [
        s for s in SECTIONS if s != "Links" or each_plan.target.chips > 1
    ]
    assert f"{each_plan.cycles:,} model cycles" in tab.inner_text("dl")
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert all(box["width"] > 2 and box["height"] > 2 for box in boxes(tab, "svg, .node, .band"))


def test_strategies_share_one_scale_with_the_bound(show, comparison):
    tab = show(report_page(comparison[0], comparison))
    rows = tab.locator("#strategies .row").all()
    assert {type(plan) for plan in comparison} == {Plan, NoPlan}
    per_cycle = sum(box["width"] for box in boxes(rows[0], "rect")) / comparison[0].cycles
    for row, plan in zip(rows, comparison, strict=True):
        assert row.locator(".name").inner_text() == plan.strategy
        if isinstance(plan, NoPlan):
            assert "max_fan_in 32" in row.locator(".reason").inner_text()
            continue
        bars, (bound,) = boxes(row, "rect"), boxes(row, ".bound")
        assert bars[-1]["right"] - bars[0]["left"] == pytest.approx(plan.cycles * per_cycle, abs=1)
        assert bound["left"] - bars[0]["left"] == pytest.approx(plan.lower_bound * per_cycle, abs=2)
    assert "half partials" in tab.inner_text(".warning")


def test_a_far_slower_strategy_does_not_flatten_the_others(show, plans):
    quick, slow = plans("one tile"), plans("rounds")
    assert slow.cycles > 10 * quick.cycles
    first, second = show(report_page(quick, [slow])).locator("#strategies .row").all()
    assert boxes(first, "rect")[0]["width"] > 500
    assert "»" in second.text_content() and not boxes(second, ".bound")


def test_the_timeline_runs_through_every_part_of_every_stage(show, plans):
    found = plans("chip")
    tab = show(report_page(found, []))
    parts = [(part, getattr(s, part)) for s in found.stages for part in ("sync", "exchange", "compute")]
    drawn = tab.locator("#timeline rect")
    fills = drawn.evaluate_all("all => all.map(e => getComputedStyle(e).fill)")
    keys = tab.locator("#timeline .legend i").evaluate_all(
        "all => all.map(e => getComputedStyle(e).backgroundColor)"
    )
    meaning = dict(zip(keys, ("sync", "exchange", "compute"), strict=True))
    assert [meaning[fill] for fill in fills] == [part for part, cycles in parts if cycles]
    (axis,), clock = boxes(tab, ".axis"), 0
    for box, cycles in zip(boxes(tab, "#timeline rect"), [n for _, n in parts if n], strict=True):
        edges = [axis["left"] + axis["width"] * n / found.cycles for n in (clock, clock + cycles)]
        assert [box["left"], box["right"]] == pytest.approx(edges, abs=1)
        clock += cycles


def test_a_long_plan_is_folded(show, plans):
    tab = show(report_page(plans("rounds"), []))
    assert "11–40 added up" in tab.inner_text("#timeline")
    last = tab.locator("#timeline tbody tr").nth(39)
    assert not last.is_visible()
    tab.click("summary")
    assert last.is_visible()


def test_wide_rows_of_the_tree_become_bands(show, plans):
    tab = show(report_page(plans("binary"), []))
    assert tab.locator(".band").all_inner_texts() == ["150 tiles", "75 tiles", "38 tiles"]
    assert [len(boxes(level, ".node")) for level in tab.locator(".level").all()[3:]] == [19, 10, 5, 3, 2, 1]


def test_a_square_of_a_map_is_its_tile(show, plans):
    found = plans("chip")
    picture = show(report_page(found, [])).locator("#memory .map").first
    picture.scroll_into_view_if_needed()
    box, fullest = picture.bounding_box(), int(picture.page.inner_text("#memory .note").split()[4].strip(","))
    side = box["width"] / 64
    assert box["height"] == pytest.approx(23 * side, abs=1)
    point = [box["x"] + (fullest % 64 + 0.5) * side, box["y"] + (fullest // 64 + 0.5) * side]
    tip = picture.page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", point)
    assert tip.endswith(f": {found.peak_bytes:,} bytes")


def test_names_stay_text(show, plans):
    found = plans("markup")
    failed = NoPlan(found.strategy, found.strategy, found.lower_bound)
    tab = show(report_page(found, [found, failed]) + found._repr_html_())
    assert not tab.locator("img").count()
    for selector in ("#strategies .name", ".reason", "#strategies td", "dd:last-child"):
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


LONG = "/encoder/layer.0/attention/output/" + "LayerNorm" * 20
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


def clipped(tab):
    """The elements whose content is wider than they are, or that reach beyond the window."""
    return tab.locator("html, .scroll, .line, .line > span").evaluate_all(
        """all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML.slice(0, 200))"""
    )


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
        assert shown.locator("tbody td:nth-child(2)").all_inner_texts() == [
            stage["action"] for stage in stages
        ]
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
    assert f"{change:+.1%}" in tab.locator("tbody tr").nth(2).inner_text()
    assert tab.locator("tr.baseline").count() == 2 and not clipped(tab)
