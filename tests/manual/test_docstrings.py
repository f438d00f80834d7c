"""Every public name says what it does, names its arguments, and has an example that runs.

An example is the indented block under "Example:". It may use `abm`, `np` and `pd`, and runs in an
empty folder.
"""

import inspect
import re
import textwrap
from functools import cached_property

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import abm
import abm.tables

EXTENDED = (abm.Agent, abm.Allocation, abm.Information, abm.Learner)
"""Classes that users subclass. Their hooks need examples too, unless the class's shows them."""
HOOKS = {"truth", "effort", "benefit", "moves", "utility", "report", "improve", "outcome", "draw"}
HOOKS |= {"carry", "clear", "treat", "cutoffs", "kinks", "check_size", "remember", "believe"}
HOOKS |= {"opts_out", "begin", "ask", "tell", "objection"}


def public():
    for module in (abm, abm.tables, abm.plots):
        for name in module.__all__:
            if inspect.isfunction(thing := getattr(module, name)) or inspect.isclass(thing):
                yield f"{module.__name__.rpartition('.')[2]}.{name}", thing


def members():
    for _, owner in public():
        for name, member in dict(vars(owner)).items() if inspect.isclass(owner) else ():
            kinds = (classmethod, property, cached_property)
            is_field = name in getattr(owner, "__annotations__", ())
            if not (name.startswith("_") or is_field) and (
                inspect.isfunction(member) or isinstance(member, kinds)
            ):
                yield f"{owner.__name__}.{name}", owner, name


PUBLIC, MEMBERS = dict(public()), {label: rest for label, *rest in members()}


def example(text):
    found = re.search(r"^Example:\n((?:(?:    .*)?\n?)+)", text, re.MULTILINE)
    return textwrap.dedent(found[1]) if found else ""


def unexplained(thing, text):
    """The arguments that the text has no entry for, and does not name in backticks either."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    names = set(inspect.signature(thing).parameters) - {"self", "cls"}
    return [name for name in names if not re.search(rf"^ +\**{name}:|`\**{name}\b", text, re.M)]


def run(code, label):
    exec(compile(code, label, "exec"), {"abm": abm, "np": np, "pd": pd, "__name__": "__main__"})
    plt.close("all")


@pytest.mark.parametrize("label", PUBLIC)
def test_a_function_or_class_is_explained(label):
    text = inspect.cleandoc(PUBLIC[label].__doc__ or "")
    assert unexplained(PUBLIC[label], text) == []
    assert example(text)
    run(example(text), label)


@pytest.mark.parametrize("label", MEMBERS)
def test_a_method_is_explained(label):
    owner, name = MEMBERS[label]
    member = getattr(owner, name)
    inherited = (getattr(base, name, None) for base in owner.__mro__[1:])
    text = inspect.getdoc(member) or next(
        filter(None, map(inspect.getdoc, filter(None, inherited))), ""
    )
    assert text
    if callable(member):
        assert unexplained(member, text) == []
    if owner in EXTENDED and name in HOOKS:
        assert example(text) or f"def {name}(" in example(inspect.getdoc(owner))
    if member.__doc__:
        run(example(text), label)
