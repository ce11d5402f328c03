"""Every label format gives the same faces, and so the same model."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from kites import POINT_NAMES, draw_kite, write_coco, write_kites
from PIL import Image

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import infer_mirror
from ccr_jax.datasets.loading import read_dataset
from ccr_jax.datasets.splits import split_faces


@pytest.fixture
def kites(tmp_path):
    """Three images with .pts labels. The second lacks a point."""
    directory = write_kites(tmp_path / "kites", range(3))
    shape = draw_kite(1)[1]
    shape[2] = np.nan
    np.savetxt(directory / "1.pts", shape + 1)
    return directory


def assert_faces_equal(actual, expected):
    assert [face.photo for face in actual] == [face.photo for face in expected]
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a.landmarks, b.landmarks, atol=1e-4)
        np.testing.assert_array_equal(a.read(), b.read())


def format_imglab(entries):
    def format_box(shape):
        parts = [
            f"<part name='{n:02}' x='{x}' y='{y}'/>" for n, (x, y) in enumerate(shape) if x == x
        ]
        return f"<box top='0' left='0' width='9' height='9'>{''.join(reversed(parts))}</box>"

    images = "".join(
        f"<image file='{file}'>{format_box(shape)}<box/></image>" for file, shape in entries
    )
    return f"<?xml version='1.0'?>\r\n<dataset><images>{images}</images></dataset>"


def test_imglab_and_coco_equal_pts(kites, tmp_path):
    expected = ccr.read_faces(kites)
    entries = [(f"kites\\{face.photo}.png", face.landmarks) for face in expected]
    (tmp_path / "a.XML").write_text(format_imglab(entries), "utf-8-sig")
    assert_faces_equal(ccr.read_faces(tmp_path / "a.XML"), expected)

    (tmp_path / "annotations").mkdir()
    coco = write_coco(
        tmp_path / "annotations/keypoints_kites.json", [f.landmarks for f in expected]
    )
    content = json.loads(coco.read_text())
    content["annotations"].append({"image_id": 0, "category_id": 1, "keypoints": [0] * 15})
    coco.write_text(json.dumps(content), "utf-16")
    assert_faces_equal(ccr.read_faces(coco), expected)
    assert infer_mirror(read_dataset([coco], None).point_names) == (0, 4, 3, 2, 1)


def test_label_file_variants_are_parsed(kites, tmp_path):
    variant = shutil.copytree(kites, tmp_path / "messy")
    for path in list(variant.iterdir()):
        if path.suffix == ".pts":
            text = path.read_text().replace(" ", "\t").replace("\n", "\n\n")
            path.write_text(f"version: 1\nn_points: 5\n{{\n{text}}}", "utf-8-sig", newline="\r\n")
        path.rename(path.with_suffix(path.suffix.upper()))
    assert_faces_equal(ccr.read_faces(variant), ccr.read_faces(kites))


def test_imglab_labels_ignore_exif_orientation(tmp_path):
    (image, shape), exif = draw_kite(0), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(image).save(tmp_path / "a.jpg", exif=exif, quality=100)
    (tmp_path / "a.xml").write_text(format_imglab([("a.jpg", shape)]))
    np.testing.assert_allclose(ccr.read_faces(tmp_path / "a.xml")[0].read(), 1.0 * image, atol=3)


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        (POINT_NAMES, (0, 4, 3, 2, 1)),
        (["L_Eye", "R_Eye", "Nose", "collar"], (1, 0, 2, 3)),
        (["leftEar", "tail", "rightEar"], (2, 1, 0)),
        (["left ear", "nose"], None),
        (["00", "01"], None),
    ],
)
def test_mirror_pairs_are_inferred_from_names(names, mirror):
    assert infer_mirror(names) == mirror


@pytest.mark.parametrize("layout", ["npy", "annot"])
def test_frames_of_one_video_are_on_both_sides_of_the_split(tmp_path, write_video, layout):
    image, shape = draw_kite(0)
    write_video(tmp_path / "vid.avi", [np.roll(image, n, 1) for n in range(30)])
    track = shape + np.arange(30)[:, None, None] * [1, 0]
    track[7] = np.nan
    if layout == "npy":
        np.save(tmp_path / "vid.npy", track)
    else:
        (tmp_path / "annot").mkdir()
        for n in {*range(30)} - {7}:
            np.savetxt(tmp_path / f"annot/{n + 1:06}.pts", track[n] + 1)
    faces = ccr.read_faces(tmp_path)
    assert len(faces) == 29
    for face in faces:
        drawn = cv2.fillPoly(0 * face.read(), [np.rint(face.landmarks).astype(np.int32)], 1)
        assert (drawn != (face.read() > 150)).sum() < 0.06 * drawn.sum()
    assert 0 < len(split_faces(faces, 0.1)[1]) < 10
    write_kites(tmp_path / "stills", [1])
    assert [len(ccr.read_faces(tmp_path, frames=n)) for n in (None, 4)] == [1, 5]


def test_every_invalid_file_is_reported_at_once(run_cli, kites):
    write_kites(kites, range(3, 9))
    np.savetxt(kites / "3.pts", draw_kite(3)[1][:4])
    (kites / "4.png").unlink()
    np.savetxt(kites / "5.pts", np.arange(5)[:, None] * [9, 9] + 20)
    (kites / "6.png").write_text("damaged")
    np.savetxt(kites / "7.pts", draw_kite(7)[1] + 900)
    np.savetxt(kites / "8.pts", draw_kite(8)[1] / 200 + 1)
    Path("a.xml").write_text(format_imglab([("gone.png", draw_kite(0)[1])]))
    Path("b.json").write_text("{}")
    status, _, lines = run_cli("train", "kites", "a.xml", "b.json", "-o", "model")
    causes = {
        "3.pts": "4 points where 5",
        "4.pts": "no image",
        "5.pts": "do not span an area",
        "6.png": "damaged",
        "7.pts": "outside the image",
        "8.pts": "fractions",
        "gone.png": "No such file",
        "b.json": "COCO",
    }
    assert (status, len(lines)) == (1, len(causes))
    for name, cause in causes.items():
        assert any(name in line and cause in line for line in lines), name
    assert not Path("model").exists()
