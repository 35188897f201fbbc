"""The report in headless Chromium."""

import html
import json
import os
import re
import subprocess

from conftest import ROOT

# Lists what a reader would see wrong: figures with no size, and labels cut off by their figure's edge.
PROBE = """<script>
const box = element => element.getBoundingClientRect();
const figures = [...document.querySelectorAll("figure svg")];
const sticksOut = (a, b) =>
  a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
document.title = JSON.stringify({
  drawn: figures.filter(svg => box(svg).width > 300 && box(svg).height > 200).map(svg => svg.parentNode.ariaLabel),
  cut: figures.flatMap(svg => [...svg.querySelectorAll("text")].filter(text => sticksOut(box(text), box(svg))))
    .map(text => text.textContent),
  foreign: document.querySelectorAll("img, link, iframe, [src]").length,
  overflows: document.documentElement.scrollWidth > innerWidth,
});
</script>"""


def test_it_renders_with_every_label_in_view(project):
    manifest = (ROOT / "manifests/quickstart.yaml").read_text().replace("  control:", "  '<img src=x>':")
    (project.folder / "study.yaml").write_text(manifest)
    project("run", "study.yaml")
    project("report", "results/study")
    page = project.folder / "report.html"
    # The page's policy forbids all scripts, this probe included.
    probed, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", page.read_text())
    page.write_text(probed + PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--window-size=1200,900", "--dump-dom"]
    flags += [f"--user-data-dir={project.folder / 'profile'}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run(["chromium", *flags, page.as_uri()], capture_output=True, text=True, check=True).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert (policies, seen["cut"], seen["foreign"], seen["overflows"]) == (1, [], 0, False)
    assert set(seen["drawn"]) >= {
        "Certificate layers",
        "Regression spectrum",
        "State coverage",
        "Eigenvalues",
        "Frequency response: u1 to x1",
        "Free run: x1",
        "Error by horizon",
        "Closed loop: x1",
    }
