"""The package's imports, exports, docstrings and layout."""

import ast
import doctest
import importlib
import inspect
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import ccr_jax as ccr

PACKAGE = Path(ccr.__file__).parent
DOCTEST_MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
EXPORTS_0_3_0 = """
    Face FeatureMap FrameResult Gate Hog IncompleteVideoError InputError LabelledFace
    LearningSettings Lesson LevelSettings Model Observation PRESETS ProgressFolder Result Scheme
    State TrainingSettings UpdateRule Video Woodbury align crop_faces crop_template detect evaluate
    init load_model load_state load_statistics measures personalise pytree read_faces read_list
    refit reseed retrain save_model save_state save_statistics static step to_arrays to_dataframe
    track track_batch track_video track_videos train
"""


def test_importing_changes_no_global_setting():
    script = (
        "import os, av, cv2, dlib, jax, optax, orbax.checkpoint, ccr_jax;"
        "before = dict(os.environ), dict(jax.config.values);"
        "[getattr(ccr_jax, name) for name in ccr_jax.__all__];"
        "assert before == (dict(os.environ), dict(jax.config.values))"
    )
    assert subprocess.run([sys.executable, "-c", script], env=os.environ).returncode == 0


@pytest.mark.parametrize(
    "statement", ["import ccr_jax", "runpy.run_module('ccr_jax', run_name='__main__')"]
)
def test_import_and_help_load_no_large_library(statement):
    script = (
        "import atexit, runpy, sys;"
        "atexit.register(lambda: print(sorted({'jax', 'numpy', 'cv2', 'av'} & set(sys.modules))));"
    )
    arguments = [sys.executable, "-c", script + statement, "--help"]
    stdout = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    assert stdout.splitlines()[-1] == "[]"
    assert stdout.startswith("Usage: ccr") == ("__main__" in statement)


def test_all_lists_the_imported_names_and_every_released_export():
    statements = ast.parse((PACKAGE / "__init__.py").read_text("utf-8")).body
    aliases = [a for node in statements if isinstance(node, ast.ImportFrom) for a in node.names]
    imported = [name for a in aliases if not (name := a.asname or a.name).startswith("_")]
    assert sorted(ccr.__all__) == sorted(imported)
    assert set(EXPORTS_0_3_0.split()) <= set(ccr.__all__)


def test_exported_functions_document_their_arguments_and_results():
    exports = {name: inspect.unwrap(getattr(ccr, name)) for name in ccr.__all__}
    functions = {name: value for name, value in exports.items() if inspect.isfunction(value)}
    assert {"step", "track", "train"} <= functions.keys()
    for name, function in functions.items():
        assert "Args:" in function.__doc__, name
        if inspect.signature(function).return_annotation is not None:
            assert "Returns:" in function.__doc__, name


@pytest.mark.parametrize("root", [PACKAGE, Path(__file__).parent], ids=["source", "tests"])
def test_no_directory_has_more_than_15_modules(root):
    counts = Counter(path.parent for path in root.rglob("*.py") if path.name != "__init__.py")
    assert max(counts.values()) <= 15, counts.most_common(1)


@pytest.mark.parametrize("module_name", DOCTEST_MODULES)
def test_doctests_pass(module_name, restore_registry):
    results = doctest.testmod(importlib.import_module(module_name), verbose=False)
    assert results.attempted and not results.failed
