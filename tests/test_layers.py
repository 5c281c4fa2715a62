"""Imports point down the list of packages in CONTRIBUTING.md."""

import ast
from pathlib import Path

import jaxst

LAYERS = [
    *(
        "__main__",
        "cli",
        "page",
        "session",
        "checks",
        "experiments",
        "estimator",
        "api",
        "classifier",
    ),
    *("export", "runs", "serving", "task", "store"),
    *("config", "report", "teachers", "evaluation", "engine", "methods", "features", "training"),
    *("models", "data"),
    *("labeler", "kernels", "common", "errors"),
]


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (path[1] for path in paths if path[0] == "jaxst" and path[1:])


def test_no_package_imports_from_one_above_it():
    root = Path(jaxst.__file__).parent
    upward = [
        (file.relative_to(root).as_posix(), layer)
        for file in root.rglob("*.py")
        if file != root / "__init__.py"
        for layer in imported_layers(file)
        if LAYERS.index(layer) < LAYERS.index(file.relative_to(root).parts[0].removesuffix(".py"))
    ]
    assert not upward
