"""Decoding of still images."""

import struct
import zlib

import cv2
import numpy as np
import pytest

import ccr_jax as ccr

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.mark.parametrize("depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_image_equals_its_8_bit_twin(tmp_path, name, depth):
    cv2.imwrite(tmp_path / name, RAMP.astype(np.uint16) << (depth - 8))
    np.testing.assert_array_equal(ccr.read_image(tmp_path / name), RAMP)


def test_oversized_image_is_refused_from_its_header(tmp_path):
    """The pixel data is a 16x16 image's, so decoding it would give another error."""
    content = bytearray(cv2.imencode(".png", RAMP)[1])
    content[16:24] = struct.pack(">II", 32_000, 32_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ccr.InputError, match="too large: 32000x32000"):
        ccr.read_image(tmp_path / "a.png")
