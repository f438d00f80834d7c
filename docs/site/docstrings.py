"""A Griffe extension that shows the block under a docstring's "Example:" as Python code."""

import re

import griffe

EXAMPLE = re.compile(r"^Example:\n((?:(?:    .*)?\n?)+)", re.MULTILINE)


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(fenced, obj.docstring.value)


def fenced(example):
    return f"Example:\n    ```python\n{example[1].rstrip()}\n    ```\n\n"
