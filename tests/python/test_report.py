"""The report in headless Chromium. With SCREENSHOTS set to a folder, it saves what it saw."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import ROOT, Project
from playwright.sync_api import sync_playwright
from scipy.signal import lfilter

WIDTHS = {"laptop": 1280, "phone": 360}
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

# What a reader would see wrong: small figures or text, and labels that are cut off or collide.
PROBE = """() => {
  const box = element => element.getBoundingClientRect();
  const figures = [...document.querySelectorAll("figure")];
  const texts = figure => [...figure.querySelectorAll(".plot text")].filter(text => text.textContent);
  const sticksOut = (a, b) =>
    a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  const faults = [];
  for (const figure of figures) {
    const frame = box(figure.querySelector(".frame"));
    if (box(figure.querySelector(".plot > rect")).width < 150) faults.push(`narrow: ${figure.ariaLabel}`);
    const own = texts(figure);
    own.forEach((text, i) => {
      const place = `${text.textContent} in ${figure.ariaLabel}`;
      if (sticksOut(box(text), frame)) faults.push(`cut: ${place}`);
      if (own.slice(0, i).some(other => meet(box(text), box(other)))) faults.push(`collides: ${place}`);
      const matrix = text.getScreenCTM();
      if (Math.hypot(matrix.a, matrix.b) < 1) faults.push(`shrunk: ${place}`);
    });
  }
  if (document.querySelector("img, link, iframe, [src]")) faults.push("it loads something");
  if (document.documentElement.scrollWidth > innerWidth) faults.push("it scrolls sideways");
  return {faults, drawn: figures.map(figure => figure.ariaLabel)};
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """The report of a 4 x 4 plant, from a long log with units, a gap and missing readings."""
    project = Project(tmp_path_factory.mktemp("plant"))
    random = np.random.default_rng(0)
    rows = 24_000
    inputs = np.repeat(random.uniform(-1, 1, (rows // 40, 4)), 40, axis=0)
    mixed = inputs @ (np.eye(4) + random.uniform(-0.4, 0.4, (4, 4)))
    poles = [0.8, 0.9, 0.95, 0.7]
    outputs = np.column_stack([lfilter([0, 1 - p], [1, -p], u) for p, u in zip(poles, mixed.T, strict=True)])
    outputs += random.normal(size=outputs.shape) * [0.01, 0.05, 0.15, 0.02]
    outputs = outputs * [250, 3, 0.002, 1] + [101_325, 350, 0, 0]
    outputs[2000:2010, 1] = np.nan
    table = np.column_stack([0.5 * np.arange(rows), outputs, 50 + 20 * inputs])
    states = ["pressure (Pa)", "temperature (K)", "flow (m3/s)", "<b>level"]
    valves = [f"valve {i} (%)" for i in range(1, 5)]
    header = ",".join(["time (s)", *states, *valves])
    kept = np.delete(table, slice(9000, 9100), axis=0)
    np.savetxt(project.folder / "log.csv", kept, "%.9g", ",", header=header, comments="")
    project.run(
        log={"kind": "load", "path": "log.csv", "time": "time (s)", "states": states, "inputs": valves},
        train={"kind": "split", "data": "log", "part": "train", "test": 0.25},
        test={"kind": "split", "data": "log", "part": "test", "test": 0.25},
        best={"kind": "identify", "data": "train", "effort": "quick", "order": 4, "observables": 0},
        check={"kind": "diagnose", "model": "best", "data": "test"},
    )
    project("report", "out", "--figures", "figures")
    return project.folder / "report.html"


def opened(browser, path, device):
    page = browser.new_page(viewport={"width": WIDTHS[device], "height": 900})
    troubles = []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
    page.goto(path.as_uri())
    assert troubles == []
    return page


def probed(page, name):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True, timeout=120_000)
    seen = page.evaluate(PROBE)
    assert seen["faults"] == []
    return seen["drawn"]


@pytest.mark.parametrize("device", WIDTHS)
def test_a_study_renders_with_every_label_in_view(project, browser, device):
    manifest = (ROOT / "manifests/quickstart.yaml").read_text().replace("  control:", "  '<img src=x>':")
    (project.folder / "study.yaml").write_text(manifest)
    project("run", "study.yaml")
    project("report", "results/study")
    drawn = probed(opened(browser, project.folder / "report.html", device), f"study-{device}")
    assert set(drawn) >= {
        "Certificate layers",
        "Regression spectrum",
        "State coverage",
        "Eigenvalues",
        "Phase: u1 to x1",
        "Free run: x1",
        "Error by horizon",
        "Closed loop: x1",
    }


@pytest.mark.parametrize("device", WIDTHS)
def test_a_4_by_4_plant_shows_every_pair(plant, browser, device):
    page = opened(browser, plant, device)
    assert "check: pressure (Pa) fits" in page.inner_text(".findings >> nth=0")
    assert page.inner_text("h3 >> nth=0") == "Measured against predicted, on held-out data"
    assert not page.is_visible(".helper table >> nth=0")
    drawn = probed(page, f"plant-{device}")
    counts = {"Step:": 16, "Gain:": 16, "Phase:": 16, "Error of": 20, "Output": 4, "Input": 4, "The search": 1}
    assert {start: sum(title.startswith(start) for title in drawn) for start in counts} == counts
    for text in ["pressure (Pa)", "time (s)", "Pa per %", "gap or new episode", "no reading", "<b>level"]:
        assert text in page.text_content("body")
    assert plant.stat().st_size < 3e6


def test_dragging_zooms_all_records_of_a_panel(plant, browser):
    page = opened(browser, plant, "laptop")
    first, second = (page.locator(".plot[data-x]").nth(i) for i in (0, 3))

    def times(plot):
        return [float(text) for text in plot.locator(".ticks text[text-anchor=middle]").all_text_contents()]

    assert max(times(second)) >= 2500
    first.scroll_into_view_if_needed()
    frame = first.locator("> rect").bounding_box()
    page.mouse.move(frame["x"] + 0.5 * frame["width"], frame["y"] + 50)
    page.mouse.down()
    page.mouse.move(frame["x"] + 0.55 * frame["width"], frame["y"] + 50)
    page.mouse.up()
    assert 1480 <= min(times(second)) < max(times(second)) <= 1660
    probed(page, "zoomed")
    page.click("button:text('All') >> nth=0")
    assert max(times(second)) >= 2500


def test_saved_figures_are_pictures_of_their_own(plant):
    files = list((plant.parent / "figures").iterdir())
    assert len(files) > 80
    assert {ElementTree.parse(file).getroot().tag for file in files} == {"{http://www.w3.org/2000/svg}svg"}
