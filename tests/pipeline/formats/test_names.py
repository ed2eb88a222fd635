import unicodedata

import pytest

from m4c.pipeline.formats.names import match_names

DECOMPOSED = unicodedata.normalize("NFD", "café.jpg")


@pytest.fixture
def photos(tmp_path):
    for name in ("photos/a.jpg", "photos/b.jpg", "2023/a.jpg", "copy/photos/a.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("café.jpg", DECOMPOSED),
        ("CAFÉ.JPG", DECOMPOSED),
        ("photos/a.jpg", "a.jpg"),
        ("Photos/Sub/a.jpg", "sub/a.jpg"),
        ("/home/me/photos/sub/a.jpg", "sub/a.jpg"),
        ("C:/Users/me/photos/a.jpg", "a.jpg"),
        ("Twin.jpg", "Twin.jpg"),
        ("TWIN.jpg", None),
        ("sub/Twin.jpg", None),
        ("a.png", None),
    ],
)
def test_a_name_matches_where_only_one_image_can_be_meant(photos, given, meant):
    known = [DECOMPOSED, "a.jpg", "sub/a.jpg", "Twin.jpg", "twin.jpg"]
    for folder in (photos, None):
        matches = match_names([given], known, folder)
        assert (matches.found.get(given), matches.missing) == (meant, [] if meant else [given])


def test_a_file_in_another_folder_is_not_taken_for_its_namesake(photos):
    known, inside, outside = ["a.jpg", "b.jpg"], str(photos / "a.jpg"), str(photos.parent / "copy/photos/a.jpg")
    assert match_names([inside, outside], known, photos).found == {inside: "a.jpg"}
    assert match_names(["2023/a.jpg"], known, photos).found == {}
    assert match_names(["b.jpg", "gone/a.jpg"], known, photos).missing == ["gone/a.jpg"]
    assert match_names(["renamed/a.jpg"], known, photos).found == {"renamed/a.jpg": "a.jpg"}


def test_two_folders_that_could_both_be_the_stores_match_nothing():
    assert match_names(["train/1.jpg", "val/1.jpg"], ["1.jpg"]).found == {}
    assert match_names(["1.jpg", "old/1.jpg"], ["1.jpg"]).missing == ["old/1.jpg"]


def test_what_is_left_out_is_named_with_its_nearest_match():
    known = ["2024/receipt.jpg", "receipts.jpg", "shop_17.jpg"]
    described = match_names(["receipt.png", "shop17.jpg", *map(str, range(10))], known).describe_missing()
    assert described.startswith("'receipt.png' (nearest: '2024/receipt.jpg'), 'shop17.jpg' (nearest: 'shop_17.jpg')")
    assert described.endswith(" and 2 more")
    assert match_names(["a.jpg"], []).describe_missing() == "'a.jpg'"
