"""The manual builds as a site with no broken link, lists every public name, and stands alone."""

import json
import re
import subprocess
import sys
from pathlib import Path

import abm
import abm.tables

ROOT = Path(__file__).parents[2]
LOADED = re.compile(r'<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)="([^"]*)"')


def test_the_site_builds_with_every_public_name_and_needs_no_other_host(tmp_path):
    command = [sys.executable, "docs/site/build.py", "--out", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr

    index = json.loads((tmp_path / "search.json").read_bytes())
    found = {entry["location"].partition("#")[2]: entry["text"] for entry in index["items"]}
    modules = {"abm": abm, "abm.tables": abm.tables, "abm.plots": abm.plots}
    public = {f"{path}.{name}" for path, module in modules.items() for name in module.__all__}
    assert public - set(found) == set()
    assert "step=0.2" in re.sub("<.*?>", "", found["abm.Iterative"])  # in its signature

    pages = [page.read_text(encoding="utf-8") for page in tmp_path.glob("*.html")]
    loaded = {address for page in pages for address in LOADED.findall(page)}
    assert loaded and [address for address in loaded if "//" in address] == []


def test_the_gallery_has_every_bundled_scenario():
    gallery = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    bundled = {file.stem for file in (ROOT / "scenarios").glob("*.py")}
    assert set(re.findall(r"^## (.+)", gallery, re.MULTILINE)) == bundled
