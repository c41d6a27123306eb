"""Render every kind of report in a browser, with 2 and 40 segments, and long or Japanese names."""

import numpy as np
import polars as pl
import pytest

import tillwise
from tillwise.datasets.campaign import make_campaign
from tillwise.datasets.survey import make_answers
from tillwise.datasets.transactions import make_transactions
from tillwise.datasets.transitions import inject_transitions

LONG_NAME = "Handgefertigte-Weihnachtsbaumschmuckaufbewahrungskiste_mit_Deckel "
JAPANESE_NAME = "国産有機栽培の深蒸し緑茶ティーバッグお徳用"
REPORT_KINDS = [
    "segment",
    "auto",
    "refit",
    "assign",
    "track",
    "drivers",
    "rows",
    "texts",
    "products",
    "assigned rows",
]

# Finds text that overflows its element, is clipped, or overlaps other text.
FIND_LAYOUT_DEFECTS = """() => {
  const defects = [], boxes = [];
  for (const element of document.querySelectorAll("main *:not(svg, svg *, .scrolls, .track)"))
    if (element.clientWidth && element.scrollWidth > element.clientWidth + 1)
      defects.push("overflows: " + element.textContent.trim().slice(0, 60));
  for (const element of document.querySelectorAll("svg text")) {
    const box = element.getBoundingClientRect();
    const frame = element.ownerSVGElement.getBoundingClientRect();
    if (box.left < frame.left - 1 || box.right > frame.right + 1)
      defects.push("clipped: " + element.textContent);
    const overlaps = other => Math.min(other.right, box.right) - Math.max(other.left, box.left) > 2
      && Math.min(other.bottom, box.bottom) - Math.max(other.top, box.top) > 0.4 * box.height;
    if (boxes.some(overlaps)) defects.push("overlaps: " + element.textContent);
    boxes.push(box);
  }
  return defects;
}"""


def build_reports(k):
    synthetic = make_transactions(30 * k + 200, k, products_per_segment=16, visits=14)
    product_names = (
        pl.col("product_name").str.replace("baby", LONG_NAME).str.replace("vegan", JAPANESE_NAME)
    )
    lines = inject_transitions(synthetic, 0.3)[0].with_columns(
        product_names, pl.col("store").str.replace("Harbour", LONG_NAME)
    )
    segment_result = tillwise.segment(lines, k=k, group="store", attributes=synthetic.attributes)
    renamed_result = tillwise.rename(segment_result, {1: LONG_NAME * 2, 2: JAPANESE_NAME * 2})
    campaign = make_campaign(3000).table.rename(
        {"income": LONG_NAME.strip(), "visits": JAPANESE_NAME}
    )
    drivers = tillwise.drivers(campaign, outcome="bought", k=k)
    answers = make_answers().with_columns(
        pl.col("answer") + pl.Series([LONG_NAME, JAPANESE_NAME, ""]).gather(np.arange(600) % 3)
    )
    results = [
        segment_result,
        tillwise.segment(lines, k="auto"),
        tillwise.segment(lines, start_from=renamed_result),
        tillwise.assign(renamed_result, lines),
        tillwise.track(renamed_result, lines, period="half" if k == 2 else "month"),
        drivers,
        tillwise.cluster(campaign, k=k),
        tillwise.cluster(answers, text="answer", k=k),
        tillwise.cluster(lines, products=True, k=k),
        tillwise.assign(drivers, campaign),
    ]
    return {kind: result.report for kind, result in zip(REPORT_KINDS, results, strict=True)}


@pytest.fixture(scope="module", params=[2, 40])
def reports(request):
    return build_reports(request.param)


@pytest.mark.parametrize("kind", REPORT_KINDS)
def test_report_has_no_errors_requests_or_overflow(reports, kind, open_report):
    page, unexpected_events = open_report(reports[kind])
    for width in (1280, 900, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(FIND_LAYOUT_DEFECTS) == [], width
    assert unexpected_events == []
