import base64
import json
import re
from html import unescape
from pathlib import Path
from xml.etree import ElementTree


def drawn_texts(html):
    """The strings in a page's figures, which must be well-formed SVG."""
    images = map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', html))
    return [text for svg in images for text in ElementTree.fromstring(svg).itertext()]


def plain(html):
    """The text of a piece of HTML, with a new line before each smaller note."""
    return unescape(re.sub(r"<[^>]+>", "", html.replace("<small>", "\n"))).strip()


def read(path):
    return Path(path).read_text(encoding="utf-8")


def words(path):
    """What a reader can see of a page, apart from its figures and scripts."""
    return " ".join(plain(re.sub(r"<(script|style).*?</\1>", "", read(path), flags=re.S)).split())


def table_under(html, section):
    """The rows of the first table in a section, as dicts from headings to texts."""
    table = re.search(rf">{section}</h2>.*?<table.*?</table>", html, re.S)[0].rpartition("<table")[
        2
    ]
    rows = [re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.S) for row in table.split("</tr>")[:-1]]
    return [dict(zip(map(plain, rows[0]), map(plain, row), strict=True)) for row in rows[1:]]


def numbers(text):
    found = re.findall(r"−?\d[\d,]*\.?\d*(?:e−\d+)?", text)
    return [float(each.replace("−", "-").replace(",", "")) for each in found]


def explorer_data(path):
    return json.loads(re.search(r'id="explorer-data">(.*?)</script>', read(path))[1])
