import json
import os
import resource
import struct
import subprocess
import sys
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.images import find_images, open_image
from tests.conftest import ROOT
from tests.extraction import AWKWARD, sign

EXPECTED = json.loads((AWKWARD / "expected.json").read_text())


def difference(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def test_finds_every_image_and_nothing_else():
    assert list(find_images(AWKWARD / "images")) == sorted(name for name in EXPECTED if EXPECTED[name] != "ignored")


def test_follows_links_without_looping_and_keeps_odd_names():
    Path("photos/照片").mkdir(parents=True)
    Path("photos/.thumbnails").mkdir()
    Path("elsewhere").mkdir()
    for name in ("photos/照片/café 1.v2.JPG", "photos/.thumbnails/a.jpg", "elsewhere/b.HEIC", "photos/caf\udce9.png"):
        Path(name).touch()
    Path("photos/linked").symlink_to("../elsewhere")
    Path("photos/loop").symlink_to(".")
    os.mkfifo("photos/pipe.jpg")
    Path("photos/to_pipe.jpg").symlink_to("pipe.jpg")
    Path("photos/self.jpg").symlink_to("self.jpg")
    Path("photos/self").symlink_to("self")
    Path("photos/notes.DOCX").touch()
    skipped = Counter()
    found = find_images(Path("photos"), skipped)
    assert list(found) == ["caf\ufffd.png", "linked/b.HEIC", "self.jpg", "照片/café 1.v2.JPG"]
    assert skipped == {"pipe or device": 2, "no suffix": 1, ".docx": 1}
    with pytest.raises(UserError, match="symbolic links"):
        open_image(found["self.jpg"])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic", "avif"])
@pytest.mark.parametrize(
    ("orientation", "turn"), [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")]
)
def test_every_format_comes_upright(suffix, orientation, turn):
    upright, exif = sign("Left", (128, 64)), Image.Exif()
    exif[0x0112] = orientation
    options = {"exif": exif} if suffix == "tif" else {"exif": exif.tobytes(), "quality": 95}
    upright.transpose(Image.Transpose[turn]).save(f"a.{suffix}", **options)
    image, size = open_image(Path(f"a.{suffix}"), 2000)
    assert size == image.size == (128, 64)
    assert difference(image, upright) < 2


@pytest.mark.parametrize(("dtype", "top"), [("u2", 65535), ("u2", 4095), ("i4", 10**6), ("f4", 1.0)])
def test_deep_images_keep_their_levels(dtype, top):
    Image.fromarray(np.linspace(0, top, 256).astype(dtype)[None]).save("ramp.tif")
    assert np.asarray(open_image(Path("ramp.tif"))[0])[0, :, 0].tolist() == list(range(256))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_a_clear_ground_stays_visible(mode, ink):
    image = Image.new("RGBA", (2, 1), (ink, ink, ink, 0))
    image.putpixel((0, 0), (ink, ink, ink, 255))
    image.convert(mode).save("a.png")
    assert np.asarray(open_image(Path("a.png"))[0])[0, :, 0].tolist() == [ink, 255 - ink]


def test_a_path_and_a_pillow_image_agree():
    path = AWKWARD / "images/phone_portrait.jpg"
    (one, size), (other, other_size) = open_image(path), open_image(Image.open(path))
    assert size == other_size and difference(one, other) == 0


def test_other_formats_are_not_handed_to_their_decoders():
    sign("A").save("a.jpg", "EPS")
    with pytest.raises(UserError, match=r"a\.jpg: it is not a JPEG"):
        open_image(Path("a.jpg"))


def test_under_a_memory_cap_a_phone_photo_opens_and_too_many_pixels_are_refused():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (8160, 6120), 200).save("phone.jpg", exif=exif)
    for side in (13_000, 100_000):  # past our limit, and past Pillow's as well
        Image.new("RGB", (1, 1)).save("small.png")
        data = Path("small.png").read_bytes()
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        Path(f"{side}.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    script = """if True:
        from m4c.pipeline.stages.images import Path, UserError, open_image
        image, size = open_image(Path("phone.jpg"), 2000)
        print(image.size, size)
        for name in ("13000.png", "100000.png"):
            try:
                open_image(Path(name))
            except UserError as error:
                print(error)
    """
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (250 << 20, 250 << 20)),
    )
    assert "(1530, 2040) (6120, 8160)" in output
    assert output.count("more than 150 megapixels") == 2
