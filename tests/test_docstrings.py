"""Every public docstring gives its parameters, what it returns, and an example.

Public is what a package exports, with the methods of its classes, less those marked
``:meta private:``. A method's example may stand in its class's docstring, and that of a record or
an error in the function that makes it. pytest runs the examples.
"""

import dataclasses
import importlib
import inspect
import re

import pytest

PACKAGES = ("", ".noise", ".online", ".pac", ".structure", ".families", ".plots")


def ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "decopt"


def listed(text, *headings):
    """Collect the names that some numpydoc sections list."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}$", text, flags=re.MULTILINE)[1:]
    bodies = [body for name, body in zip(parts[::2], parts[1::2], strict=True) if name in headings]
    return set(re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", "".join(bodies), re.M))))


def lacks_of_call(function, text, *, is_method=False):
    signature = inspect.signature(function)
    names = [name for name in signature.parameters if name not in ("self", "cls")]
    missing = [name for name in names if name not in listed(text, "Parameters")]
    said = listed(text, "Returns", "Yields") or (not names and text.startswith("Return"))
    if signature.return_annotation not in (None, "None") and not said:
        missing.append("Returns")
    return missing + ["an example"] * (not is_method and ">>>" not in text)


def lacks_of_class(cls):
    text = inspect.getdoc(cls) or ""
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        known = set()
        for base in filter(ours, cls.__mro__):
            known |= listed(inspect.cleandoc(base.__doc__ or ""), "Parameters", "Attributes")
            known |= set(re.findall(r"#:.*\n +(\w+):", inspect.getsource(base)))
        names = inspect.signature(cls).parameters
        return [name for name in names if name not in known and not name.startswith("_")]
    if issubclass(cls, BaseException) or getattr(cls, "_is_protocol", False):
        return []
    if not ours(cls.__init__) or inspect.isabstract(cls):
        return ["an example"] * (">>>" not in text and not inspect.isabstract(cls))
    return lacks_of_call(cls.__init__, text)


def methods(cls):
    """Yield the public methods, less the hooks and the overrides that a base documents."""
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        overrides = sum(name in vars(base) for base in cls.__mro__) > 1
        hidden = name.startswith("_") or ":meta private:" in (inspect.getdoc(method) or "")
        hook = ours(method) and method.__module__ == "decopt.classes.base"
        if ours(method) and not (hidden or hook or (overrides and not method.__doc__)):
            yield method


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: f"decopt{package}")
def test_public_docstrings_are_whole(package):
    module = importlib.import_module(f"decopt{package}")
    gaps = {}
    for thing in (getattr(module, name) for name in module.__all__):
        if inspect.isfunction(thing):
            gaps[thing] = lacks_of_call(thing, inspect.getdoc(thing) or "")
        elif inspect.isclass(thing):
            gaps[thing] = lacks_of_class(thing)
            for method in methods(thing):
                gaps[method] = lacks_of_call(method, inspect.getdoc(method) or "", is_method=True)
    assert gaps
    report = [f"{it.__module__}:{it.__qualname__}: {gap}" for it, gap in gaps.items() if gap]
    assert not report, "\n" + "\n".join(sorted(report))


def test_the_check_notices_each_gap():
    def sample(first, second) -> int:
        """Do something.

        Parameters
        ----------
        first : int
            Not the second.
        """

    assert lacks_of_call(sample, inspect.getdoc(sample)) == ["second", "Returns", "an example"]
