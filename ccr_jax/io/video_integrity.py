"""Detection of the container damage that FFmpeg's demuxers skip without returning an error.

FFmpeg logs some of it, but its log is global to the process. These functions instead follow each
container's chain of length fields, which any loss of a packet breaks.
"""

import mmap
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

_EBML_SEGMENT, _EBML_CLUSTER, _EBML_BLOCK_GROUP = 0x18538067, 0x1F43B675, 0xA0
_EBML_BLOCKS = {0xA1, 0xA3}
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_FIELD_SIZES = (0, 1, 2, 4)
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_TS_SYNC_OFFSET_BY_PACKET_SIZE = {188: 0, 192: 4, 204: 0}
_TS_SYNC_BYTE = 0x47


def is_container_intact(path: str | Path, format_name: str) -> bool:
    """Check the framing of a regular file. A demuxer `format_name` without a check passes."""
    if (check := _CHECKS.get(format_name)) is None:
        return True
    with (
        Path(path).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        try:
            return check(data)
        except (IndexError, struct.error):
            return False


def _check_matroska(data: mmap.mmap) -> bool:
    offset, end = 0, len(data)
    while offset < end:
        size_offset = offset + 9 - data[offset].bit_length()
        size_length = 9 - data[size_offset].bit_length()
        if size_offset - offset > 4 or size_length > 8:
            return False
        element = int.from_bytes(data[offset:size_offset])
        offset, unknown_size = size_offset + size_length, 2 ** (7 * size_length) - 1
        size = int.from_bytes(data[size_offset:offset]) & unknown_size
        if size == unknown_size:
            continue
        if offset + size > len(data) or (element in _EBML_BLOCKS and not data[offset]):
            return False
        if element == _EBML_SEGMENT:
            end = offset + size if size else end
        elif element not in (_EBML_CLUSTER, _EBML_BLOCK_GROUP):
            offset += size
    return True


def _check_asf(data: mmap.mmap) -> bool:
    properties = data.find(_ASF_FILE_PROPERTIES)
    packet_count, flags, packet_size = struct.unpack_from("<Q24xII", data, properties + 56)
    start = struct.unpack_from("<Q", data, 16)[0] + 50
    if flags & 1:  # A broadcast declares no packet count.
        packet_count = max(0, (len(data) - start) // packet_size - 1)
    return start + packet_count * packet_size <= len(data) and all(
        _check_asf_packet(data, start + index * packet_size, packet_size)
        for index in range(packet_count)
    )


def _check_asf_packet(data: mmap.mmap, offset: int, packet_size: int) -> bool:
    def read_field(length_type: int) -> int:
        nonlocal offset
        start, offset = offset, offset + _ASF_FIELD_SIZES[length_type & 3]
        return int.from_bytes(data[start:offset], "little")

    end = offset + packet_size
    if data[offset] & 0x80:  # Error correction data.
        offset += 1 + (data[offset] & 0x0F)
    packet_flags, payload_flags = read_field(1), read_field(1)
    if payload_flags & 0xF3 != 0x51:  # The specification fixes three of the four field sizes.
        return False
    for shift in (5, 1, 3):  # Packet length, sequence number and padding length.
        read_field(packet_flags >> shift)
    offset += 6
    if not packet_flags & 1:  # A single payload.
        return bool(data[offset])
    payloads = read_field(1)
    for _ in range(payloads & 0x3F):
        stream_number = read_field(1) & 0x7F
        read_field(payload_flags >> 4)
        read_field(payload_flags >> 2)
        replicated_size = read_field(payload_flags)
        offset += replicated_size
        payload_size = read_field(payloads >> 6)
        offset += payload_size
        if not (stream_number and payload_size) or offset > end:
            return False
    return payloads > 0


def _check_avi(data: mmap.mmap) -> bool:
    offset, end = 0, 0
    while offset < end or data[offset : offset + 4] == b"RIFF":
        name, size = struct.unpack_from("<4sI", data, offset)
        if name == b"RIFF":  # A file written to a pipe declares no size.
            end = len(data) if size in (0, 2**32 - 1) else offset + 8 + size
        elif not name.replace(b" ", b"").isalnum():
            return False
        has_children = name == b"RIFF" or data[offset + 8 : offset + 12] in (b"movi", b"rec ")
        offset += 12 if has_children else 8 + size + size % 2
    return offset <= len(data) + 1


def _check_mp4(data: mmap.mmap) -> bool:
    offset, is_fragmented = 0, False
    while offset + 16 <= len(data):
        size, name, large_size = struct.unpack_from(">I4sQ", data, offset)
        if not name.isalnum():  # Cameras append proprietary data to the last box.
            return not is_fragmented
        size = large_size if size == 1 else size
        offset += size or len(data) - offset
        is_fragmented |= name == b"moof"
        if offset > len(data) and name in (b"mdat", b"moof"):
            return False
    return True


def _check_flv(data: mmap.mmap) -> bool:
    offset = int.from_bytes(data[5:9]) + 4
    while offset < len(data) and data[offset] & 0x1F in (8, 9, 18):
        offset += 15 + int.from_bytes(data[offset + 1 : offset + 4])
    return offset in (len(data), len(data) + 4)


def _check_ogg(data: mmap.mmap) -> bool:
    offset = 0
    while data[offset : offset + 4] == b"OggS":
        table_end = offset + 27 + data[offset + 26]
        end = table_end + sum(data[offset + 27 : table_end])
        # Ogg's CRC is zlib's with the opposite bit order and no inversions.
        page = data[offset:end].translate(_REVERSED_BITS)
        checksum = zlib.crc32(page[:22] + bytes(4) + page[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
        if checksum != int.from_bytes(page[22:26]):
            return False
        offset = end
    return offset == len(data)


def _check_program_stream(data: mmap.mmap) -> bool:
    offset = data.find(b"\0\0\1\xba")
    while 0 <= offset < len(data):
        # A Video CD pads sectors with 20 zeros.
        offset = data.find(b"\0\0\1", offset, offset + 23)
        if offset < 0 or (code := data[offset + 3]) < 0xB9:
            return False
        if code == 0xB9:  # The end code, which padding or another stream may follow.
            return True
        if code == 0xBA:  # An MPEG-2 or MPEG-1 pack header.
            offset += 14 + (data[offset + 13] & 7) if data[offset + 4] & 0x40 else 12
        else:
            offset += 6 + int.from_bytes(data[offset + 4 : offset + 6])
        if data[offset : offset + 21] == bytes(20):
            return True
    return offset <= len(data)


def _check_transport_stream(data: mmap.mmap) -> bool:
    content = np.frombuffer(data, np.uint8)
    return any(
        len(content) % size == 0 and (content[offset::size] == _TS_SYNC_BYTE).all()
        for size, offset in _TS_SYNC_OFFSET_BY_PACKET_SIZE.items()
    )


_CHECKS: dict[str, Callable[[mmap.mmap], bool]] = {
    "asf": _check_asf,
    "avi": _check_avi,
    "flv": _check_flv,
    "matroska,webm": _check_matroska,
    "mov,mp4,m4a,3gp,3g2,mj2": _check_mp4,
    "mpeg": _check_program_stream,
    "mpegts": _check_transport_stream,
    "ogg": _check_ogg,
}
