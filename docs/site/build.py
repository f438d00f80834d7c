"""Build the manual as a searchable site, with Zensical.

The pages in docs/ are plain Markdown. They are copied to a temporary folder, where these are added:
the README, as the home page; a page for each file outside docs/ that is linked to; and for each
section of api.md, a page with the docstrings of the names that it lists.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)")
PUBLIC_NAME = re.compile(r"`(abm\.[\w.]+)`")


def pages() -> dict[str, str]:
    """The Markdown of each page of the site, by its file's name."""
    found = {page.name: read(page) for page in (ROOT / "docs").glob("*.md")}

    # The README's links are relative to the root, and those of the site's pages to docs/.
    home = re.sub(r"\]\((?!https?:|#)", "](../", read(ROOT / "README.md"))
    found["index.md"] = home.replace("](../docs/", "](")

    for path in {path for text in found.values() for path in OUTSIDE_LINK.findall(text)}:
        text = read(ROOT / path)
        if path.endswith(".md"):
            found[page_name(path)] = text.replace("](docs/", "](")
        else:
            found[page_name(path)] = f"# {path}\n\n```python\n{text}```\n"

    for section in found["api.md"].split("\n## ")[1:]:
        title = section.partition("\n")[0]
        entries = "".join(f"::: {name}\n\n" for name in PUBLIC_NAME.findall(section))
        found[page_name(f"api/{title}")] = f"# {title}\n\n[All of the API](api.md)\n\n{entries}"
    found["api.md"] = PUBLIC_NAME.sub(r"[`\1`][\1]", found["api.md"])

    return {
        name: OUTSIDE_LINK.sub(lambda link: f"]({page_name(link[1])}", text)
        for name, text in found.items()
    }


def page_name(path: str) -> str:
    return re.sub(r"\W+", "-", path.removesuffix(".md").lower()) + ".md"


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description="Build the manual as a searchable site.")
    parser.add_argument("--out", type=Path, default=ROOT / "outputs" / "site", help="where to")
    parser.add_argument("--serve", action="store_true", help="show it in a browser instead")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(HERE, folder, dirs_exist_ok=True)
        shutil.copytree(ROOT / "abm", folder / "abm", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / "docs", folder / "docs", ignore=shutil.ignore_patterns("site"))
        for page, text in pages().items():
            (folder / "docs" / page).write_text(text, encoding="utf-8")

        command = ["serve", "--open"] if options.serve else ["build", "--strict"]
        try:
            code = subprocess.call([sys.executable, "-m", "zensical", *command], cwd=folder)
        except KeyboardInterrupt:
            return 130
        if code == 0 and not options.serve:
            shutil.copytree(folder / "site", options.out, dirs_exist_ok=True)
            print(f"The site is in {options.out}")
        return code


if __name__ == "__main__":
    sys.exit(main())
