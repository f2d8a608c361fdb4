"""The examples in the docs, and the scripts in examples/, run as a reader would run them."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL_MODULES = {"d3rlpy", "lz4", "minari", "pandas", "polars", "pyarrow", "sklearn", "stable_baselines3"}
FENCED_BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
IMPORTED_MODULE = re.compile(r"^ *(?:from|import) (\w+)", re.MULTILINE)


def examples(page):
    """The page's Python blocks and offeval commands, in order, as (language, code)."""
    text = page.read_text(encoding="utf-8")
    for block in FENCED_BLOCK.finditer(text):
        language, code = block[1], textwrap.dedent(block[2])
        if language == "python":
            # Blank lines in front make a traceback's line numbers those of the page.
            yield language, "\n" * text.count("\n", 0, block.start(2)) + code
        elif language == "bash":
            lines = code.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("offeval "))


def skip_without_extras(code):
    for module in OPTIONAL_MODULES.intersection(IMPORTED_MODULE.findall(code)):
        pytest.importorskip(module)


def run_command(*arguments):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    result = subprocess.run(arguments, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, f"{arguments[-1]}\n{result.stdout}{result.stderr}"


def run_page(page):
    steps = list(examples(page))
    skip_without_extras("\n".join(code for _, code in steps))
    namespace = {"__name__": "__main__"}
    for language, code in steps:
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        else:
            run_command("bash", "-o", "pipefail", "-c", code)


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    for name in ("datasets", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", [page.relative_to(ROOT).as_posix() for page in PAGES if any(examples(page))])
def test_page_runs(page):
    run_page(ROOT / page)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_script_runs(script):
    skip_without_extras(script.read_text(encoding="utf-8"))
    run_command(sys.executable, f"examples/{script.name}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```python\nx = 1\n```\n```text\nx = 2\n```\n```python\nassert x == 2, 'x is 1'\n```", "x is 1"),
        ("```bash\nmake demo\noffeval \\\n  --no-such-option\n```", "no-such-option"),
    ],
)
def test_a_broken_page_fails(tmp_path, text, message):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(AssertionError, match=message):
        run_page(page)
