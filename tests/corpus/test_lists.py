"""Files that list videos."""

import pytest

import ccr_jax as ccr


@pytest.mark.parametrize(
    "text",
    [
        "a, b.mp4\nsub/é.mov\n",
        '\ufeff"a, b.mp4"\r\n\r\n sub/é.mov ',
        'Path\n"a, b.mp4"\nsub/é.mov\n',
        "\ufeffsubject; PATH ;box_left\r\n1;a, b.mp4;\r\n2;sub/é.mov\r\n;;\r\n",
        'sep=,\nMy study,\nnote,path\nx,"a, b.mp4"\n,sub/é.mov\n',
        "path\tnote\ra, b.mp4\tx\rsub/é.mov\t\r",
    ],
)
def test_list_variants_are_parsed(tmp_path, text):
    (tmp_path / "list").write_text(text, "utf-8", newline="")
    expected = [(tmp_path / "a, b.mp4", "a, b"), (tmp_path / "sub/é.mov", "sub/é")]
    assert ccr.read_list(tmp_path / "list") == [ccr.Video(str(p), name) for p, name in expected]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "no video"),
        ("path\né.mp4".encode("utf-16"), "UTF-8"),
        (b"path,box\na.mp4,1 2 3 4", "column box"),
        (b"path;box_left;box_top;box_right;box_bottom\na.mp4;1,5;2;3;4", "a point for decimals"),
        (b"path,name\na, b.mp4,x", "more values"),
    ],
)
def test_ambiguous_list_is_rejected(tmp_path, content, cause):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(ccr.InputError, match=cause):
        ccr.read_list(tmp_path / "list")
