"""Seeded mutation of valid files. A parser may accept a mutant, or raise an `InputError`.

`CCR_FUZZ_SCALE` multiplies the number of mutants.
"""

import json
import os
import random
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from kites import KITE, write_coco, write_kites

import ccr_jax as ccr
from ccr_jax.io.labels.predictions import read_predictions
from ccr_jax.io.labels.pts import format_pts, read_pts

SCALE = int(os.environ.get("CCR_FUZZ_SCALE", 1))
FIXTURES = Path(__file__).with_name("fixtures")
TOKENS = [b"", b"nan", b"inf", b"-1", b"0", b"1e999", b"3e38", b"9" * 5000, b"\0", b"\xff", b'"']
TOKENS += [b",", b";", b"\t", b"\n", b"\r", b"{", b"<", b"..", b"/", "²".encode(), b"[" * 5000]
VALUES = [None, True, -1, 0, 0.5, 10**12, 10**400, float("nan"), float("inf"), "", "x", "\0", "/"]
VALUES += [[], {}, [[]], [1, 2], {"array": "x"}, {"empty": [100000], "dtype": "uint8"}]
PARTS = "".join(f"<part name='{n}' x='{x}' y='{y}'/>" for n, (x, y) in enumerate(KITE + 100))
TEXT_FORMATS = {
    "a.pts": (format_pts(KITE), read_pts),
    "list.txt": ("a.mp4\nday 1/b.mp4\n", ccr.read_list),
    "list.csv": (
        'path,name,box_left,box_top,box_right,box_bottom\n"a, b.mp4",x,1,2,30,40\nc.mp4\n',
        ccr.read_list,
    ),
    "labels.xml": (
        "<?xml version='1.0' encoding='utf-8'?>"
        f"<dataset><images><image file='0.png'><box>{PARTS}</box></image></images></dataset>",
        ccr.read_faces,
    ),
    "predictions.csv": (
        "frame,success,x_0,x_1,y_0,y_1\n1,1,1.5,2,3,4\n2,0,,,,\n3,1,5,6,7,8\n",
        partial(read_predictions, frame_count=3),
    ),
}


def mutate_bytes(content, rng):
    """Replace, insert, duplicate or truncate at up to three tokens."""
    parts = re.findall(rb"[\w.]+|\W", content)
    for _ in range(rng.randint(1, 3)):
        index, token = rng.randrange(len(parts)), rng.choice(TOKENS)
        options = [token, token, token + parts[index], rng.choice(parts), rng.randbytes(2)]
        parts[index] = rng.choice(options)
    mutant = b"".join(parts)
    return mutant[: rng.randint(0, len(mutant))] if rng.random() < 0.1 else mutant


def list_slots(node):
    """Yield each (container, key) of a JSON value."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from list_slots(node[key])


def mutate_json(content, rng):
    """Delete a node, or replace it with a constant or with another node."""
    if rng.random() < 0.2:
        return mutate_bytes(content, rng)
    slots = list(list_slots(tree := json.loads(content)))
    (container, key), (other, other_key) = rng.choices(slots, k=2)
    if (choice := rng.random()) < 0.15:
        del container[key]
    else:
        value = rng.choice(VALUES) if choice < 0.8 else json.loads(json.dumps(other[other_key]))
        container[key] = value
    return json.dumps(tree).encode()


def fuzz_parser(path, parse, mutate, count):
    content, rejected_count = path.read_bytes(), 0
    parse(path)
    for seed in range(count * SCALE):
        path.write_bytes(mutate(content, random.Random(seed)))
        try:
            parse(path)
        except ccr.InputError as error:
            assert str(error)
            rejected_count += 1
        except Exception as error:
            error.add_note(f"seed {seed}, mutant {path.read_bytes()[:500]!r}")
            raise
    assert rejected_count > 0


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_text_parser_raises_only_input_error(tmp_path, name):
    text, parse = TEXT_FORMATS[name]
    (write_kites(tmp_path, [0]) / name).write_text(text)
    fuzz_parser(tmp_path / name, parse, mutate_bytes, 300)


def test_coco_parser_raises_only_input_error(tmp_path):
    path = write_coco(write_kites(tmp_path, [0, 1]) / "labels.json", np.stack([KITE + 100.0] * 2))
    fuzz_parser(path, ccr.read_faces, mutate_json, 300)


@pytest.mark.parametrize("version", [2, 3])
def test_model_manifest_raises_only_input_error(tmp_path, version):
    directory = shutil.copytree(FIXTURES / "0.3.0/hog_model", tmp_path / "model")
    if version == 3:
        ccr.save_model(ccr.load_model(directory), directory)
    fuzz_parser(directory / "model.json", lambda p: ccr.load_model(p.parent), mutate_json, 40)


def test_state_manifest_raises_only_input_error(tmp_path, hog_model):
    directory = shutil.copytree(FIXTURES / "0.3.0/hog_state", tmp_path / "state")
    ccr.save_state(hog_model, ccr.load_state(hog_model, directory), directory)
    path = directory / "state.json"
    fuzz_parser(path, lambda p: ccr.load_state(hog_model, p.parent), mutate_json, 60)
