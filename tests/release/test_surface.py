"""What release 0.1.0 made public stays, and takes the calls that it took.

``surface.json`` is what this file prints when it is run from the root of commit 6266181. It is
the record of that release, so a failure is mended in the package and not there.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest
import typer.main

PACKAGES = ("online", "pac", "structure", "families", "plots", "models", "programs")
POSITIONAL = ("positional_only", "positional_or_keyword")
VARIADIC = ("var_positional", "var_keyword")
SPECIAL = ("__call__", "__getitem__", "__iter__", "__len__")


def released():
    return json.loads(Path(__file__).with_name("surface.json").read_text())


def parameters(function):
    """List ``[name, kind]`` for each parameter, and then the repr of its default if it has one."""
    return [
        [each.name, each.kind.name.lower()]
        + ([] if each.default is each.empty else [re.sub(r" at 0x\w+", "", repr(each.default))])
        for each in inspect.signature(function).parameters.values()
    ]


def ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] == "decopt"


def fields(cls):
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    declared = [
        name for base in cls.__mro__ if ours(base) for name in inspect.get_annotations(base)
    ]
    return declared if getattr(cls, "_is_protocol", False) else []


def members(cls):
    """Name the public members, which leaves out those marked ``:meta private:``."""
    names = {name for base in cls.__mro__ if ours(base) for name in vars(base)} | set(fields(cls))
    return [
        name
        for name in sorted(names)
        if (name in SPECIAL or not name.startswith("_"))
        and ":meta private:" not in (inspect.getdoc(getattr(cls, name, None)) or "")
    ]


def describe_member(cls, name):
    member = getattr(cls, name, None)
    if name in fields(cls):
        return {"is": "attribute"}
    if inspect.ismethod(member) or isinstance(inspect.getattr_static(cls, name), staticmethod):
        return {"is": "function", "parameters": parameters(member)}
    if inspect.isfunction(member):
        return {"is": "method", "parameters": parameters(member)[1:]}
    return {"is": "attribute"}


def describe(path):
    """Describe what an import path leads to now, or return ``None`` if it leads nowhere."""
    parent, _, name = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(parent)
        if inspect.isclass(owner):
            return describe_member(owner, name)
        thing = getattr(owner, name) if hasattr(owner, name) else pkgutil.resolve_name(path)
    except (AttributeError, ImportError):
        return None
    entry = {"is": "module" if inspect.ismodule(thing) else "attribute"}
    if inspect.isclass(thing):
        entry["is"] = "class"
        if issubclass(thing, BaseException):
            entry["bases"] = [base.__name__ for base in thing.__mro__[1:-2]]
        if ours(thing.__init__) or hasattr(thing, "_fields"):
            entry["parameters"] = parameters(thing)
    elif callable(thing):
        entry = {"is": "function", "parameters": parameters(thing)}
    if name in getattr(owner, "__all__", ()):
        entry["exported"] = True
    return entry


def commands():
    """Describe the command line: arguments as positional parameters, and flags as keywords."""
    program = typer.main.get_command(pkgutil.resolve_name("decopt.cli:app"))
    named = {f"decopt {name}": command for name, command in program.commands.items()}
    found = {}
    for title, command in {"decopt": program, **named}.items():
        listed, takes = [], {}
        for each in command.params:
            option = each.param_type_name == "option"
            default = [] if each.required else [repr(getattr(each.default, "value", each.default))]
            for name in [*each.opts, *each.secondary_opts] if option else [each.name]:
                listed.append([name, "keyword_only" if option else "positional_only", *default])
                takes[name] = 0 if getattr(each, "is_flag", False) else each.nargs
                if each.multiple:
                    takes[f"{name} repeats"] = True
        found[title] = {"is": "command", "parameters": listed, "takes": takes}
    return found


def broken_calls(old, new):
    """Say how a call that the old parameters took could fail, or mean something else."""
    by_name = {each[0]: each for each in new}
    order = [name for name, kind, *_ in new if kind in POSITIONAL]
    for at, (name, kind, *default) in enumerate(old):
        if kind in VARIADIC:
            if kind not in [each[1] for each in new]:
                yield f"{name} is gone"
            elif kind == "var_positional" and len(order) != at:
                yield f"{name} has moved"
        elif name not in by_name:
            yield f"{name} is gone"
        elif by_name[name][1] not in (kind, "positional_or_keyword"):
            yield f"{name} is now {by_name[name][1]}"
        elif kind in POSITIONAL and order.index(name) != at:
            yield f"{name} has moved"
        elif default and by_name[name][2:] != default:
            yield f"{name} no longer defaults to {default[0]}"
    known = {each[0] for each in old}
    for name, kind, *default in new:
        if name not in known and not default and kind not in VARIADIC:
            yield f"{name} is new and required"


def breaks(old, new):
    """List what a user of the old entry loses with the new one."""
    if new is None:
        return ["it is gone"]
    if old["is"] != new["is"]:
        return [f"the {old['is']} has become: {new['is']}"]
    found = []
    if "parameters" in old:
        found += broken_calls(old["parameters"], new.get("parameters", []))
    if old.get("exported") and not new.get("exported"):
        found.append("it has left __all__")
    found += [
        f"it is no {base}" for base in old.get("bases", ()) if base not in new.get("bases", ())
    ]
    takes = new.get("takes", {})
    found += [
        f"{key} has changed" for key, was in old.get("takes", {}).items() if takes.get(key) != was
    ]
    return found


def test_every_released_name_takes_the_released_calls():
    names = released()["names"]
    assert len(names) > 500
    found = {path: breaks(entry, describe(path)) for path, entry in names.items()}
    assert {path: losses for path, losses in found.items() if losses} == {}


def test_every_released_command_takes_the_released_arguments():
    old, new = released()["commands"], commands()
    assert len(old) > 5
    found = {title: breaks(entry, new.get(title)) for title, entry in old.items()}
    # Left unset, it is still a point, unless a table has two readings, which is refused.
    unset = "--decimal no longer defaults to '.'"
    assert {title: losses for title, losses in found.items() if set(losses) - {unset}} == {}


@pytest.mark.parametrize(
    ("changed", "losses"),
    [
        (lambda a, b, c=1, *, d=2: 0, []),
        (lambda a, b, c=1, e=0, *, f=0, d=2, **more: 0, []),
        (lambda a, b=None, c=1, d=2: 0, []),
        (lambda a, b, c=1: 0, ["d is gone"]),
        (lambda a, e, c=1, *, d=2: 0, ["b is gone", "e is new and required"]),
        (lambda b, a, c=1, *, d=2: 0, ["a has moved", "b has moved"]),
        (lambda a, b, e=0, c=1, *, d=2: 0, ["c has moved"]),
        (lambda a, b, c=3, *, d=2: 0, ["c no longer defaults to 1"]),
        (lambda a, b, c=1, *, d: 0, ["d no longer defaults to 2"]),
        (lambda a, b, *, c=1, d=2: 0, ["c is now keyword_only"]),
        (lambda a, /, b, c=1, *, d=2: 0, ["a is now positional_only"]),
        (lambda a, b, c=1, *, d=2, e: 0, ["e is new and required"]),
    ],
)
def test_the_comparison_allows_growth_and_nothing_else(changed, losses):
    old = parameters(lambda a, b, c=1, *, d=2: 0)
    assert list(broken_calls(old, parameters(changed))) == losses


@pytest.mark.parametrize("path", ["decopt.dec", "decopt.FiniteClass.bernoulli"])
def test_a_removal_is_noticed(path, monkeypatch):
    monkeypatch.delattr(path)
    assert breaks(released()["names"][path], describe(path)) == ["it is gone"]


def test_a_lost_flag_is_noticed():
    new = {"is": "command", "parameters": [], "takes": {}}
    assert "--version is gone" in breaks(released()["commands"]["decopt"], new)


def record():
    paths = {"decopt.__version__"}
    for package in ["decopt", *(f"decopt.{name}" for name in PACKAGES)]:
        paths |= {f"{package}.{name}" for name in pkgutil.resolve_name(package).__all__}
    for page in [Path("README.md"), *Path("docs").glob("*.md")]:
        text = page.read_text()
        paths |= set(re.findall(r"\bdecopt(?:\.\w+)+", text))
        for module, names in re.findall(r"from (decopt[\w.]*) import ([\w, ]+)", text):
            paths |= {f"{module}.{name.strip()}" for name in names.split(",")}
    for path in list(paths):
        if describe(path)["is"] == "class":
            paths |= {f"{path}.{name}" for name in members(pkgutil.resolve_name(path))}
    parts = {"names": {path: describe(path) for path in sorted(paths)}, "commands": commands()}
    blocks = [
        f'"{part}": {{\n'
        + ",\n".join(f'"{k}": {json.dumps(v, separators=(",", ":"))}' for k, v in entries.items())
        + "\n}"
        for part, entries in parts.items()
    ]
    return "{\n" + ",\n".join(blocks) + "\n}"


if __name__ == "__main__":
    print(record())
