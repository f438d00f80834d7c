"""A Griffe extension that fits this package's docstrings and classes to the API reference."""

import re

import griffe

EXAMPLE = re.compile(r"^Example:\n((?:(?:    .*)?\n?)+)", re.MULTILINE)


class Reference(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Show the block under "Example:" as Python code."""
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(fenced, obj.docstring.value)

    def on_package(self, *, pkg, **_):
        """Give learners their signatures. They become dataclasses only at run time, which Griffe
        cannot see in the source."""
        learner = pkg["learning.learner.Learner"]
        for each in classes(pkg["learning"]):
            if learner in each.mro():
                each.decorators = learner.decorators


def fenced(example):
    return f"Example:\n    ```python\n{example[1].rstrip()}\n    ```\n\n"


def classes(module):
    for member in module.members.values():
        if not member.is_alias and member.is_class:
            yield member
        elif not member.is_alias and member.is_module:
            yield from classes(member)
