"""PNG and JPEG inputs, against Pillow."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import identity_model, model_file, pass_through, texelrt

HEIGHT, WIDTH = 37, 52
ORIENTATION = 0x112


@pytest.fixture
def photo(rng):
    """Noise, so that a shift of a fraction of a pixel shows."""
    return Image.fromarray(rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8))


@pytest.fixture
def photo_file(tmp_path, photo):
    photo.save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def planes(image):
    return np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1)[None] / 255


def resized(image, scaled, kept=None):
    """Pillow's resize of float planes, then torchvision's centre crop. Sizes are (height, width)."""
    channels = [Image.fromarray(plane).resize(scaled[::-1], Image.BILINEAR) for plane in planes(image)[0]]
    height, width = kept or scaled
    top, left = round((scaled[0] - height) / 2), round((scaled[1] - width) / 2)
    return np.stack(channels)[None, :, top : top + height, left : left + width]


def write_png16(path, samples, interlaced):
    """Pillow writes neither 16-bit colour nor interlaced files."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = [samples[y::dy, x::dx] for y, x, dy, dx in adam7] if interlaced else [samples]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for part in passes for row in part)
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[samples.shape[2]]
    head = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 16, colour_type, 0, 0, interlaced)
    chunks = chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def check(cases, *options, tolerance=2e-6):
    """Each case is NAME: (file, declared type, declared dimensions, the values that the model must get)."""
    got = pass_through({name: case[:3] for name, case in cases.items()}, *options)
    for name, (*_, want) in cases.items():
        assert got[name].shape == want.shape, name
        np.testing.assert_allclose(got[name], want, rtol=0, atol=tolerance, err_msg=name)


def check_decoding(folder, files, tolerance):
    cases = {}
    for name, (image, settings) in files.items():
        image.save(folder / name, **settings)  # without a suffix: the content tells the format
        with Image.open(folder / name) as saved:
            want = planes(ImageOps.exif_transpose(saved).convert("RGBA"))
        cases[name] = (folder / name, "f4", [1, 3, None, None], want)
    check(cases, tolerance=tolerance)


def exif(orientation, byte_order="<"):
    data = Image.Exif()
    data.endian = byte_order
    data[0x10F], data[ORIENTATION] = "camera maker", orientation
    return data


def test_png_kinds(tmp_path, photo):
    translucent = photo.copy()
    translucent.putalpha(photo.convert("L"))
    files = {mode: (translucent.convert(mode), {}) for mode in ["RGB", "RGBA", "L", "LA", "1"]}
    files["palette"] = (photo.quantize(200), {})
    files["small palette"] = (photo.quantize(16), {"bits": 4, "transparency": 3})
    files["turned"] = (photo, {"exif": exif(6)})
    check_decoding(tmp_path, {name: (im, {"format": "PNG", **s}) for name, (im, s) in files.items()}, 1e-7)


def test_png_keeps_16_bits(tmp_path, rng):
    cases = {}
    for channels in [1, 2, 3, 4]:
        samples = rng.integers(0, 1 << 16, (HEIGHT, WIDTH, channels))
        write_png16(tmp_path / f"{channels}.png", samples, interlaced=channels > 2)
        want = samples[None, :, :, [0, 1, 2] if channels > 2 else [0, 0, 0]] / 65535
        cases[str(channels)] = (tmp_path / f"{channels}.png", "f4", want.shape, want)
    check(cases, tolerance=1e-7)


def test_jpeg_kinds_and_orientations(tmp_path, photo):
    inks = Image.merge("CMYK", [*photo.split(), photo.convert("L")])
    files = {"baseline": (photo, {}), "progressive": (photo, {"progressive": True})}
    files |= {"grey": (photo.convert("L"), {}), "cmyk": (inks, {})}
    files |= {f"turn {turn}": (photo, {"exif": exif(turn, "<>"[turn % 2])}) for turn in range(10)}
    # Builds of libjpeg may round differently.
    check_decoding(tmp_path, {name: (im, {"format": "JPEG", **s}) for name, (im, s) in files.items()}, 0.008)


def test_layouts_and_types(tmp_path, photo, photo_file):
    rgb, pixels = planes(photo), np.asarray(photo)
    luma = np.tensordot([0.299, 0.587, 0.114], rgb[0], 1)
    assert np.abs(luma * 255 - np.asarray(photo.convert("L"))).max() < 0.51
    cases = {
        "nhwc": ("f4", ["n", "h", "w", 3], rgb.transpose(0, 2, 3, 1)),
        "chw": ("f4", [3, HEIGHT, WIDTH], rgb[0]),
        "open": ("f4", [None] * 4, rgb),
        "undeclared": ("f4", None, rgb),
        "bytes": ("u1", [1, HEIGHT, WIDTH, 3], pixels[None]),
        "halves": ("f2", [1, 3, HEIGHT, WIDTH], rgb.astype("f2")),
        "grey": ("f4", [1, 1, HEIGHT, WIDTH], luma[None, None]),
        "grey last": ("f4", [1, HEIGHT, WIDTH, 1], luma[None, :, :, None]),
    }
    check({name: (photo_file, *case) for name, case in cases.items()})


def test_default_size_covers_the_model_and_crops(tmp_path, photo, photo_file):
    cases = {
        "shrunk": ([1, 3, 16, 16], resized(photo, (16, 22), (16, 16))),
        "grown": ([1, 3, 90, 90], resized(photo, (90, 126), (90, 90))),
        "wide": ([1, 3, 8, 30], resized(photo, (21, 30), (8, 30))),
        "open width": ([1, 3, 12, "w"], resized(photo, (12, 16))),
        "open height": ([1, 3, "h", 13], resized(photo, (9, 13))),
        "given": (["n", 3, "h", "w"], resized(photo, (16, 22), (16, 16))),
    }
    cases = {name: (photo_file, "f4", *case) for name, case in cases.items()}
    check(cases, "--shape", "given=1x3x16x16")


@pytest.mark.parametrize(("size", "scaled"), [("21", (21, 29)), ("19x70", (19, 70))])
def test_resize_option(tmp_path, photo, photo_file, size, scaled):
    cases = {
        "fixed": (photo_file, "f4", [1, 3, 16, 16], resized(photo, scaled, (16, 16))),
        "open": (photo_file, "f4", [1, 3, "h", "w"], resized(photo, scaled)),
    }
    check(cases, "--resize", size)


@pytest.mark.parametrize(
    ("options", "mean", "std"),
    [
        (["--normalize", "imagenet"], [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        (["--mean", "0.1,-0.2,3e-1", "--std", "1,2,4", "--bgr"], [0.1, -0.2, 0.3], [1, 2, 4]),
        (["--mean", ".5"], [0.5] * 3, [1] * 3),
    ],
)
def test_normalisation(tmp_path, photo, photo_file, options, mean, std):
    want = (planes(photo) - np.reshape(mean, (3, 1, 1))) / np.reshape(std, (3, 1, 1))
    want = want[:, ::-1] if "--bgr" in options else want
    check({"x": (photo_file, "f4", want.shape, want)}, *options)


def refusal(folder, path, dtype, dims, *options):
    result = texelrt("run", model_file(identity_model({"x": (dtype, dims)}), folder), "-i", path, *options)
    assert result.returncode == 1
    assert path.name in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("dtype", "dims", "options", "cause"),
    [
        ("f4", [1, 784], [], "3 or 4 dimensions"),
        ("f4", [1, 4, 8, 8], [], "1 or 3 channels"),
        ("f4", [2, 3, 8, 8], [], "batch of one"),
        ("i8", [1, 3, 8, 8], [], "int64"),
        ("f4", [1, 3, 8, 8], ["--resize", "7"], "height of 8"),
        ("u1", [1, 3, 8, 8], ["--normalize", "imagenet"], "cannot be normalised"),
        ("f4", [1, 1, 8, 8], ["--normalize", "imagenet"], "one value each"),
    ],
)
def test_inputs_that_cannot_take_a_picture(tmp_path, photo_file, dtype, dims, options, cause):
    message = refusal(tmp_path, photo_file, dtype, dims, *options)
    assert "input 'x'" in message
    assert cause in message


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("kept", [0.01, 0.8])
def test_truncated_pictures_are_refused(tmp_path, photo, kind, kept):
    path = tmp_path / "cut"
    photo.save(path, kind)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    assert f"cannot decode the {kind}" in refusal(tmp_path, path, "f4", [1, 3, 8, 8])
