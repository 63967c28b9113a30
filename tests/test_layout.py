"""The rules of the code map that import-linter and ruff do not check."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import decopt

ROOT = Path(decopt.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in ROOT.rglob("*.py")
}


def imports_of(tree):
    """Every import counts: at the top, in a function, or under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in TREES:
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield (inner if inner in TREES else node.module), alias.name


def test_no_import_cycle():
    graph = {name: {module for module, _ in imports_of(tree)} for name, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in TREES.values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_private_name_is_imported():
    imported = [(name, alias) for name, tree in TREES.items() for _, alias in imports_of(tree)]
    assert [pair for pair in imported if pair[1][0] == "_" and pair[1][1] != "_"] == []


def test_no_private_member_is_used_from_another_module():
    for name, tree in TREES.items():
        nodes = list(ast.walk(tree))
        members = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        owners = {"self", "super()"} | {it.name for it in nodes if isinstance(it, ast.ClassDef)}
        own |= {node.attr for node in members if ast.unparse(node.value) in owners}
        own |= {"_make", "_replace", "_fields", "_asdict"}  # A named tuple's public methods.
        own |= {"_getframe", "_exit", "_max_episode_steps"}  # Of sys, os and gymnasium.
        own |= {"_load_overload", "_locator_classes", "_rebuild", "_reduce"}  # Of numba.
        used = {node.attr for node in members if node.attr[0] == "_" and node.attr[1] != "_"}
        assert used <= own, name
