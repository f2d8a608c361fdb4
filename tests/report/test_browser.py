"""The page in headless Chromium. One visit measures every page at every width, each in a frame of its own."""

import functools
import html
import json
import os
import re
import shutil
import subprocess
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from offeval.inference import Scores
from offeval.text import printable

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
WIDTHS = (320, 760, 1200)
PAGES = ("one", "one-untrusted", "awkward", "forty", "huge-numbers")
MEASURE = """<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(({name, contentWindow: view, contentDocument: page}) => {
    page.querySelectorAll("details").forEach(part => part.open = true);
    const all = selector => [...page.querySelectorAll(selector)], box = element => element.getBoundingClientRect();
    return [name, {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      requests: view.performance.getEntriesByType("resource").map(entry => entry.name),
      active: all("script, img, iframe, object, form").length,
      title: page.title,
      headline: page.querySelector("h1").textContent,
      names: all("#values bdi").map(name => name.textContent),
      dots: all("#values .dot").map(dot => box(dot).left),
      collisions: all(".tick + .tick").filter(tick => box(tick).left < box(tick.previousElementSibling).right).length,
    }];
  })));
</script>"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def scaled(estimate, factor):
    return replace(estimate, scores=Scores(estimate.value * factor, estimate.scores.influence * factor))


@pytest.fixture(scope="module")
def results(compare, awkward):
    many = {
        f"policy {n}": [1 - p, p, 0] if n % 4 else [0, p / 2, 1 - p / 2] for n, p in enumerate(np.linspace(0, 1, 40))
    }
    huge = {name: scaled(estimate, -3e9) for name, estimate in awkward.items()}
    huge = replace(awkward, estimates=huge, logging_policy=scaled(awkward.logging_policy, -3e9), others={})
    comparisons = compare({"new": [0, 1, 0]}), compare({"new": [0, 0, 1]}), awkward, compare(many), huge
    return dict(zip(PAGES, comparisons, strict=True))


@pytest.fixture(scope="module")
def seen(results, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name, comparison in results.items():
        comparison.report(path := folder / f"{name}.html")
        # The page forbids requests and scripts. With that guard off, it must still make and hold none.
        text, removed = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", path.read_text("utf-8"))
        assert removed == 1
        path.write_text(text, "utf-8")
    (folder / "control.html").write_text(text.replace("<main>", '<main><img src="a.png" width=2000 height=9>'), "utf-8")
    frames = [
        f'<iframe name="{name} {width}" src="{name}.html" width={width} height=800></iframe>'
        for name in (*PAGES, "control")
        for width in WIDTHS
    ]
    (folder / "index.html").write_text(MEASURE + "".join(frames))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        visit = [f"--user-data-dir={folder / 'profile'}", "--dump-dom", f"http://127.0.0.1:{server.server_port}/"]
        try:
            dom = subprocess.run([CHROMIUM, *FLAGS, *visit], capture_output=True, timeout=240, check=True).stdout
        finally:
            server.shutdown()
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom.decode(), re.DOTALL)[1]))


# One test, so that parallel workers do not each start a browser.
def test_every_page_fits_every_width_and_keeps_to_itself(seen, results):
    for width in WIDTHS:
        control = seen[f"control {width}"]
        assert control["overflow"] > 0
        assert len(control["requests"]) == control["active"] == 1
        for name, comparison in results.items():
            page = seen[f"{name} {width}"]
            faults = {key: page[key] for key in ("overflow", "requests", "active", "collisions") if page[key]}
            assert not faults, (name, width)
            assert page["title"] == "Policy evaluation"
            assert comparison.conclusion.startswith(page["headline"])
            assert page["names"] == [*map(printable, comparison.ranking), "logging policy"]
        # Thirty trusted policies lead the ranking, and their values fall evenly.
        gaps = np.diff(seen[f"forty {width}"]["dots"][:30])
        assert gaps.max() < 0
