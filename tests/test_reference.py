"""Every function on the API pages says what it takes and returns, and shows an example with real output."""

import inspect
import re

import pytest

import tcbook
from tcbook import paper, plot, simulate

UNLISTED_CONSTRUCTORS = {"of", "on"}


def documented():
    for module in (tcbook, paper, plot, simulate):
        own = [name for name, each in vars(module).items() if inspect.getmodule(each) is module]
        for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
            member = getattr(module, name)
            if inspect.isfunction(member):
                yield pytest.param(member, id=f"{module.__name__}.{name}")
            elif inspect.isclass(member):
                for method in vars(member):
                    is_listed = not method.startswith("_") and method not in UNLISTED_CONSTRUCTORS
                    if is_listed and inspect.isroutine(getattr(member, method)):
                        yield pytest.param(getattr(member, method), id=f"{module.__name__}.{name}.{method}")


@pytest.mark.parametrize("function", list(documented()))
def test_docstring_is_complete(function):
    text, code = inspect.getdoc(function), function.__code__
    names = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - {"self", "cls"}
    listed = re.findall(r"^([\w, ]+?)(?: :.*)?$", text.partition("Parameters\n---")[2], re.MULTILINE)
    assert names <= set(", ".join(listed).split(", "))
    assert "Returns\n---" in text or "-> None:" in inspect.getsource(function)
    assert ">>>" in text.partition("Examples\n---")[2]
    assert not re.search(r"^\s*(np\.)?True_?$", text, re.MULTILINE)
