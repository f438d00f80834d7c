import base64
import re
from xml.etree import ElementTree


def drawn_texts(html):
    """The strings in a page's figures, which must be well-formed SVG."""
    images = map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', html))
    return [text for svg in images for text in ElementTree.fromstring(svg).itertext()]
