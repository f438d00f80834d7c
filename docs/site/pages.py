"""MkDocs hooks that make the site's further pages, so that those in docs/ can be plain Markdown.

The README becomes the home page. A file outside docs/ that a page links to gets a page of its own.
Each section of api.md gets a page with the docstrings of the names that it lists.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)")
PUBLIC_NAME = re.compile(r"`(abm\.[\w.]+)`")


def on_files(files, config):
    def add(path, text):
        page = File.generated(config, path, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
        files.append(page)

    # The README's links are relative to the root, and those of the site's pages to docs/.
    home = re.sub(r"\]\((?!https?:|#)", "](../", read(ROOT / "README.md"))
    add("index.md", home.replace("](../docs/", "]("))

    pages = files.documentation_pages()
    for path in {path for page in pages for path in OUTSIDE_LINK.findall(page.content_string)}:
        text = read(ROOT / path)
        if not path.endswith(".md"):
            text = f"# {path}\n\n```python\n{text}```\n"
        add(page_for(path), text.replace("](docs/", "]("))

    for section in read(ROOT / "docs" / "api.md").split("\n## ")[1:]:
        title = section.partition("\n")[0]
        entries = "".join(f"::: {name}\n\n" for name in PUBLIC_NAME.findall(section))
        add(page_for(f"api/{title}"), f"# {title}\n\n[All of the API](api.md)\n\n{entries}")
    return files


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri == "api.md":
        return PUBLIC_NAME.sub(r"[`\1`][\1]", markdown)
    return OUTSIDE_LINK.sub(lambda link: f"]({page_for(link[1])}", markdown)


def page_for(path):
    return re.sub(r"\W+", "-", path.removesuffix(".md").lower()) + ".md"


def read(path):
    return path.read_text(encoding="utf-8")
