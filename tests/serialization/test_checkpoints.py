"""Saving and loading of models in the current format."""

import json
import shutil

import chex
import pytest

import ccr_jax as ccr


@pytest.fixture(scope="module")
def checkpoint(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved") / "modèle"
    ccr.save_model(model, directory, {"credit": "Sánchez"})
    return directory


def test_saved_model_tracks_identically(model, checkpoint, clip):
    def track_clip(model):
        return ccr.track(model, ccr.init(model, clip[0][0], clip[1][0]), clip[0])

    chex.assert_trees_all_equal(ccr.load_model(checkpoint), model)
    chex.assert_trees_all_equal(track_clip(ccr.load_model(checkpoint)), track_clip(model))
    manifest = json.loads((checkpoint / "model.json").read_text("utf-8"))
    assert (manifest["format_version"], manifest["about"]) == (3, {"credit": "Sánchez"})


def test_saving_replaces_a_checkpoint_but_no_other_data(model, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(checkpoint, "old")
    ccr.save_model(model, "old")
    assert json.loads((tmp_path / "old/model.json").read_text())["about"] == {}
    (tmp_path / "old/notes.txt").write_text("mine")
    with pytest.raises(ccr.InputError, match="other data"):
        ccr.save_model(model, "old")
    assert (tmp_path / "old/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("defect", ["newer", "manifest", "truncated", "flipped", "no arrays"])
def test_corrupt_checkpoint_raises_a_one_line_error(checkpoint, tmp_path, defect):
    directory = shutil.copytree(checkpoint, tmp_path / "copy")
    manifest = directory / "model.json"
    largest = max((p for p in directory.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    content = largest.read_bytes()
    if defect == "newer":
        manifest.write_text('{"format_version": 99}')
    elif defect == "manifest":
        manifest.write_text("{")
    elif defect == "truncated":
        largest.write_bytes(content[:1000])
    elif defect == "flipped":
        largest.write_bytes(content[:500_000] + bytes(64) + content[500_064:])
    else:
        shutil.rmtree(directory / "arrays")
    with pytest.raises(
        ccr.InputError, match="newer" if defect == "newer" else "copy"
    ) as error_info:
        ccr.load_model(directory)
    assert "\n" not in str(error_info.value)


def test_file_manager_files_do_not_corrupt_a_checkpoint(model, checkpoint, tmp_path):
    directory = shutil.copytree(checkpoint, tmp_path / "copy")
    for name in ("Thumbs.db", "arrays/Thumbs.db", "arrays/.DS_Store"):
        (directory / name).write_text("thumbnails")
    chex.assert_trees_all_equal(ccr.load_model(directory), model)


@pytest.mark.parametrize(
    "node",
    ['{"empty": [100000], "dtype": "uint8"}', "[" * 9999 + "]" * 9999],
    ids=["empty", "nested"],
)
def test_uninitialised_or_deeply_nested_node_is_refused(checkpoint, tmp_path, node):
    path = shutil.copytree(checkpoint, tmp_path / "copy") / "model.json"
    manifest = json.loads(path.read_bytes())
    manifest["model"]["fields"]["head"] = "NODE"
    path.write_text(json.dumps(manifest).replace('"NODE"', node))
    with pytest.raises(ccr.InputError, match="cannot load the model"):
        ccr.load_model(path.parent)
