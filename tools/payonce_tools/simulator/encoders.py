"""Small, real media files that look or sound different for each seed, from the standard library."""

import colorsys
import io
import math
import random
import re
import struct
import wave
from functools import cache, lru_cache

Color = tuple[int, ...]  # A color's parts are Y, Cb and Cr.

_WHITE = (235, 128, 128)
_JPEG_BLOCKS = 48  # An image has this many blocks of 8 pixels each way.
_COLUMNS, _ROWS = 8, 5  # A video's size is counted in blocks of 16 pixels.
_FRAMES, _FRAMES_A_SECOND = 12, 4
_SAMPLES_A_SECOND = 8000


def jpeg(seed: str) -> bytes:
    """Draws a square on a gradient. Each block is one flat color, so only its DC coefficient is coded."""
    rng = random.Random(seed)
    sky, (left, top) = _gradient(rng, _JPEG_BLOCKS), rng.sample(range(4, _JPEG_BLOCKS - 16), 2)
    bits: list[str] = []
    last: Color = (128, 128, 128)
    for row, color in enumerate(sky):
        crossed = [(color, left), (_WHITE, 12), (color, _JPEG_BLOCKS - left - 12)]
        for shade, blocks in crossed if top <= row < top + 12 else [(color, _JPEG_BLOCKS)]:
            bits += [_flat_block(now - was) for now, was in zip(shade, last, strict=True)]
            bits.append(_flat_block(0) * 3 * (blocks - 1))
            last = shade
    side = 8 * _JPEG_BLOCKS
    segments = (
        (0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0"),
        (0xFE, seed.encode()),
        (0xDB, bytes([0, *[8] * 64])),
        (0xC0, struct.pack(">BHHB", 8, side, side, 3) + b"\1\x11\0\2\x11\0\3\x11\0"),
        (0xC4, bytes([0x00, 0, 0, 0, 12, *[0] * 12, *range(12)])),  # Each DC size has a four-bit code.
        (0xC4, bytes([0x10, 1, *[0] * 15, 0])),  # The end of a block has a one-bit code.
        (0xDA, b"\3\1\0\2\0\3\0\0\x3f\0"),
    )
    head = b"".join(struct.pack(">BBH", 0xFF, mark, len(data) + 2) + data for mark, data in segments)
    return b"\xff\xd8" + head + _packed("".join(bits), "1").replace(b"\xff", b"\xff\0") + b"\xff\xd9"


def mp4(seed: str) -> bytes:
    """Draws a square that crosses a gradient, in H.264 whose blocks are all either raw or skipped."""
    rng = random.Random(seed)
    sky, row = _gradient(rng, _ROWS), rng.randrange(_ROWS)
    first = _ue(0) + _ue(7) + _ue(0) + "0000" + _ue(0) + "00" + "1" + _ue(1)
    blocks = [sky[at // _COLUMNS] for at in range(_COLUMNS * _ROWS)]
    raw = (_packed((first if at == 0 else "") + _ue(25)) + _raw(it) for at, it in enumerate(blocks))
    frames = [_unit(0x65, b"".join(raw) + b"\x80")]
    for number in range(1, _FRAMES):
        column = (number - 1) * _COLUMNS // (_FRAMES - 1)
        line = [_WHITE if at == column else sky[row] for at in range(_COLUMNS)]
        lead = _ue(0) + _ue(5) + _ue(0) + f"{number:04b}" + "000" + "1" + _ue(1) + _ue(row * _COLUMNS)
        raw = (_packed((_ue(0) if at else lead) + _ue(30)) + _raw(it) for at, it in enumerate(line))
        rest = (_ROWS - row - 1) * _COLUMNS
        frames.append(_unit(0x41, b"".join(raw) + _packed((_ue(rest) if rest else "") + "1")))
    samples = [struct.pack(">I", len(it)) + it for it in frames]
    start = _box("ftyp", b"isom\0\0\2\0isomiso2avc1mp41") + _box("free", seed.encode())
    sizes = tuple(map(len, samples))
    offset = len(start) + len(_movie(sizes, 0)) + 8
    return start + _movie(sizes, offset) + _box("mdat", *samples)


def wav(seed: str) -> bytes:
    """Returns a tune of twelve notes."""
    rng, file = random.Random(seed), io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, _SAMPLES_A_SECOND, 0, "NONE", ""))
        for period in rng.choices(range(12, 40), k=12):
            cycle = bytes(128 + round(40 * math.sin(math.tau * at / period)) for at in range(period))
            sound.writeframes(cycle * (_SAMPLES_A_SECOND // 6 // period))
    return file.getvalue()


def _gradient(rng: random.Random, steps: int) -> list[Color]:
    hue, turn, colors = rng.random(), rng.uniform(-0.3, 0.3), list[Color]()
    for step in range(steps):
        red, green, blue = colorsys.hsv_to_rgb((hue + turn * step / steps) % 1, 0.6, 200)
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        colors.append((round(luma), round(128 + 0.564 * (blue - luma)), round(128 + 0.713 * (red - luma))))
    return colors


@lru_cache
def _packed(bits: str, filler: str = "0") -> bytes:
    bits += filler * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


@cache
def _flat_block(step: int) -> str:
    size = abs(step).bit_length()
    value = f"{step if step > 0 else step + 2**size - 1:0{size}b}" if size else ""
    return f"{size:04b}{value}0"


@cache
def _ue(number: int) -> str:
    """Returns the bits of the number's Exp-Golomb code."""
    return f"{number + 1:0{2 * (number + 1).bit_length() - 1}b}"


@lru_cache(maxsize=8)
def _raw(color: Color) -> bytes:
    return bytes(color[:1]) * 256 + bytes(color[1:2]) * 64 + bytes(color[2:]) * 64


def _unit(kind: int, data: bytes) -> bytes:
    return bytes([kind]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", data)


def _box(name: str, *parts: bytes) -> bytes:
    return struct.pack(">I4s", 8 + sum(map(len, parts)), name.encode()) + b"".join(parts)


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}I", *numbers)


@lru_cache
def _movie(sizes: tuple[int, ...], offset: int) -> bytes:
    width, height, profile = 16 * _COLUMNS, 16 * _ROWS, b"\x42\xc0\x1e"
    size = _ue(_COLUMNS - 1) + _ue(_ROWS - 1)
    sequence = _unit(0x67, profile + _packed(_ue(0) * 2 + _ue(2) + _ue(1) + "0" + size + "11001"))
    picture = _unit(0x68, _packed("11" + "00" + "111" + "000" + "111" + "100" + "1"))
    setup = b"\1%s\xff\xe1\0%c%s\1\0%c%s" % (profile, len(sequence), sequence, len(picture), picture)
    shape = struct.pack(">6xH16xHHII4xH32xHh", 1, width, height, 72 << 16, 72 << 16, 1, 24, -1)
    table = _box(
        "stbl",
        _box("stsd", _numbers(0, 1), _box("avc1", shape, _box("avcC", setup))),
        _box("stts", _numbers(0, 1, _FRAMES, 1)),
        _box("stss", _numbers(0, 1, 1)),
        _box("stsc", _numbers(0, 1, 1, _FRAMES, 1)),
        _box("stsz", _numbers(0, 0, _FRAMES, *sizes)),
        _box("stco", _numbers(0, 1, offset)),
    )
    source = _box("dinf", _box("dref", _numbers(0, 1), _box("url ", _numbers(1))))
    times = _numbers(0, 0, 0, _FRAMES_A_SECOND, _FRAMES)
    upright = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
    media = _box(
        "mdia",
        _box("mdhd", times, _numbers(0x55C4 << 16)),
        _box("hdlr", bytes(8), b"vide", bytes(13)),
        _box("minf", _box("vmhd", _numbers(1, 0, 0)), source, table),
    )
    track = _box("tkhd", _numbers(3, 0, 0, 1, 0, _FRAMES, 0, 0, 0, 0, *upright, width << 16, height << 16))
    header = _box("mvhd", times, _numbers(1 << 16, 1 << 24, 0, 0, *upright, *[0] * 6, 2))
    return _box("moov", header, _box("trak", track, media))
