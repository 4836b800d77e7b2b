"""Writes a compiled model as docs/compiled.md describes it, without the library."""

import ctypes
import struct
from dataclasses import dataclass, field

XXH64 = ctypes.CDLL("libxxhash.so.0").XXH64
XXH64.restype, XXH64.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
BLOCK, WORD = 1 << 15, 1 << 64


@dataclass
class Code:
    device: str = "some device"
    dims: dict[str, tuple[int, int]] = field(default_factory=dict)
    tuning: dict[int, str] = field(default_factory=dict)
    entries: dict[int, bytes] = field(default_factory=dict)


def mix(seed: int, word: int) -> int:
    h = ((seed << 23 | seed >> 41) + 0x9E3779B97F4A7C15) * 0xD6E8FEB86659FD93 % WORD ^ word
    h = (h ^ h >> 32) * 0xD6E8FEB86659FD93 % WORD
    return h ^ h >> 29


def checksum(part: bytes) -> int:
    total = 0
    for start in range(0, len(part), BLOCK):
        block = part[start : start + BLOCK]
        total = mix(total, XXH64(block, len(block), start // BLOCK) | 1)
    return total


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def text(value: str) -> bytes:
    return words(len(value.encode())) + value.encode()


def write(model: bytes, data: dict[str, bytes], codes: list[Code], version: int = 1) -> bytes:
    file = bytearray(b"\x89TXRT\r\n\x1a" + words(version))

    def part(contents: bytes) -> bytes:
        file.extend(contents)
        return words(len(file) - len(contents), len(contents), checksum(contents))

    directory = part(model) + words(len(data))
    directory += b"".join(text(name) + part(contents) for name, contents in data.items()) + words(len(codes))
    for key, code in enumerate(codes):
        directory += (
            words(key) + text(code.device) + text("1.0") + text("0.0.1") + words(0, 0, len(code.dims))
        )
        directory += b"".join(text(name) + words(*ends) for name, ends in code.dims.items())
        directory += words(len(code.tuning))
        directory += b"".join(words(problem) + text(schedule) for problem, schedule in code.tuning.items())
        directory += part(b"".join(code.entries.values())) + words(len(code.entries))
        directory += b"".join(words(name, len(entry)) for name, entry in code.entries.items())
    return bytes(file) + directory + words(len(directory), XXH64(directory, len(directory), 0))
