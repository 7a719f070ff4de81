"""What the graph and the timeline let a reader see."""

import json
from itertools import product

import pytest
from playwright.sync_api import expect

from tests.builders import document, task

# They differ at the end, or only in the middle.
NAMES = [
    f"data_quality__claims_preprocessing_{kind}_claim_header_and_line_details_that_have_{fault}"
    for kind, fault in product(["medical", "dental"], ["gaps", "duplicates"])
]
NAMES += [  # these differ in two places
    f"data_quality__claims_{stage}_stage_of_the_preprocessing_{part}_line_numbers"
    for stage, part in product(["first", "later"], ["of_medical_claims", "of_dental_claims"])
]
SHOWN = """spans => spans.map(span => span.scrollWidth > span.clientWidth ? "overflows"
    : [...span.childNodes].map(piece => piece.data ?? "…").join(""))"""
RED_PIXELS = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 === 0 && red === 0xc9 && data[at + 1] === 0x2a).length;
}"""


@pytest.fixture
def store(console):
    """By the API, which is quicker than starting a command."""

    def post(*tasks, **more):
        token = next(it["value"] for it in console.context.cookies() if it["name"] == "csrftoken")
        headers = {"X-CSRFToken": token, "Content-Type": "application/json"}
        reply = console.request.post(
            "/api/v1/runs/", data=json.dumps(document(*tasks, **more)), headers=headers
        )
        return reply.json()["id"]

    return post


def shown(page, selector):
    expect(page.locator(selector)).to_have_count(len(NAMES))
    names = page.locator(selector).evaluate_all(SHOWN)
    assert "overflows" not in names
    return names


def test_long_names_are_told_apart(console, store):
    run = store(*(task(name, (0, 9), after="") for name in NAMES), scenario="long names")
    console.goto(f"/runs/{run}/graph/")
    before = shown(console, ".node span")
    assert len(set(before)) == len(NAMES)
    console.get_by_role("button", name="Zoom in").click()
    console.wait_for_function("() => document.querySelector('.nodes').style.transform.includes('scale(1.5)')")
    assert min(map(len, shown(console, ".node span"))) > max(map(len, before))

    console.goto(f"/runs/{run}/")
    assert len(set(shown(console, ".timeline-labels a span"))) == len(NAMES)


def test_all_ancestors_and_descendants_are_in_view_and_legible(console, store):
    def name(level, place):
        return f"normalized_input__int_medical_claim_{level}_{place}"

    middle = [
        task(name(level, place), (level, level + 1), after=name(level - 1, place) if level > 1 else "first")
        for level, place in product(range(1, 12), range(3))
    ]
    last = task("last", (12, 13), after=" ".join(name(11, place) for place in range(3)))
    run = store(task("first", (0, 1)), *middle, last, task("unrelated", (0, 1)), scenario="deep")
    for start, relatives in ("last", "Ancestors"), ("first", "Descendants"):
        console.goto(f"/runs/{run}/graph/?task={start}")
        console.get_by_role("link", name=relatives).click()
        expect(console.locator("#narrowed")).to_have_text(f"{start} and its 34 {relatives.lower()}")
        expect(console.locator(".node")).to_have_count(35)
        for end in "first", "last":
            expect(console.locator(".node", has_text=end)).to_be_in_viewport(ratio=0.99)
        assert console.locator(".node.chosen").bounding_box()["height"] > 28 * 0.75


def test_a_click_in_a_rewound_timeline_shows_the_task_at_that_moment(console, store):
    run = store(task("a", (0, 50)), task("b", (50, 100), after="a"), scenario="rewound")
    console.goto(f"/runs/{run}/")
    console.get_by_label("As it stood at").fill("250")
    console.locator(".timeline-labels a.running").click()
    expect(console.locator("#panel-moment")).to_contain_text("As it stood at 2026-03-14 01:00:25")
    expect(console.locator("#panel header .badge")).to_have_text("Running")
    console.get_by_role("link", name="Show the latest").click()
    expect(console.locator("#panel header .badge")).to_have_text("Finished")


def test_a_failure_stays_visible_among_thousands(console, store):
    def one(n):
        times = (n // 100, n // 100 + 1, "error" if n == 2850 else "finished")
        return task(f"t{n}", *[times] * (n != 2950), after=f"t{n - 100}" if n >= 100 else "", retry_limit=1)

    run = store(*map(one, range(3000)), scenario="one failure")
    console.goto(f"/runs/{run}/graph/")
    expect(console.locator(".graph-note")).to_contain_text("zoom in")
    assert console.locator("#graph-frame canvas").evaluate(RED_PIXELS) >= 6 * 12

    console.goto(f"/runs/{run}/?rows=all")
    expect(console.locator(".timeline-labels a")).to_have_text("t2850")
    dot = console.locator(".scatterlayer .point")
    expect(dot).to_have_css("fill", "rgb(201, 42, 50)")
    assert dot.bounding_box()["height"] >= 8
