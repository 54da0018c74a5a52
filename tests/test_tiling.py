import json
from collections import Counter

import numpy as np
import pytest
import shapely
from shapely import box

from css_wsss.data.catalogue import read_catalogue
from css_wsss.data.images import read_image
from css_wsss.data.masks import read_mask
from css_wsss.data.places import build_scenes
from css_wsss.data.spec import load_spec
from css_wsss.data.synthetic import draw_tissue
from css_wsss.errors import UserError
from css_wsss.slides.annotations import read_annotations
from tests.helpers import fail, feature, succeed, write_geojson, write_slide

RING = box(0, 0, 256, 256) - box(96, 96, 160, 160)
USUAL = feature(RING, "Tumor"), feature(box(320, 0, 448, 128), "Stroma")


def annotated(folder, name, *features, seed=0):
    pixels = draw_tissue(np.random.default_rng(seed), 384, 512)[0]
    write_slide(folder / f"{name}.tif", pixels)
    write_geojson(folder / f"{name}.geojson", *features)
    return pixels


def tile(tmp_path, *options):
    return "data", "tile", tmp_path / "in", "--out", tmp_path / "data", "--patch-size", 64, *options


def catalogue(tmp_path):
    return read_catalogue(tmp_path / "data", load_spec(tmp_path / "data/spec.yaml"))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: [f], lambda f: {"type": "FeatureCollection", "features": [f]}])
@pytest.mark.parametrize(
    ("classification", "names"),
    [
        ({"name": "Tumor", "color": [200, 0, 16]}, ("Tumor",)),
        ({"name": "Tumor", "colorRGB": -3670000}, ("Tumor",)),
        ({"names": ["Tumor", "Stroma"], "color": [200, 0, 16]}, ("Tumor", "Stroma")),
        ({"name": "Tumor: Stroma", "colorRGB": -3670000}, ("Tumor", "Stroma")),
    ],
)
def test_geojson_as_qupath_versions_write_it(tmp_path, wrap, classification, names):
    written = feature(shapely.MultiPolygon([RING, box(300, 0, 310, 10)])) | {
        "properties": {"classification": classification}
    }
    (tmp_path / "a.geojson").write_text(json.dumps(wrap(written)))
    (found,), _ = read_annotations(tmp_path / "a.geojson", (400, 400))
    assert (found.names, found.colour, found.area.area) == (names, (200, 0, 16), 256**2 - 64**2 + 100)


def test_odd_objects(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    cell = feature(RING) | {"properties": {"objectType": "cell"}}
    path = write_geojson(tmp_path / "a.geojson", feature(bow_tie, "A"), feature(shapely.Point(1, 1)), cell)
    (found,), skipped = read_annotations(path, (400, 400))
    assert (found.area.area, skipped) == (50, {"points and lines": 1, "detections": 1})
    with pytest.raises(UserError, match="outside the slide"):
        read_annotations(write_geojson(path, feature(box(500, 500, 600, 600))), (400, 400))


def test_regions_and_boxes_become_labelled_patches_in_their_places(tmp_path):
    extra = [
        feature(box(300, 300, 370, 360), "Tumor", "Stroma"),
        feature(box(5, 300, 55, 350), "Fat"),
        feature(box(0, 0, 9, 9)),
        feature(box(0, 192, 64, 256), "Ignore*"),
    ]
    pixels = annotated(tmp_path / "in", "slide [1 0]", *USUAL, *extra)
    assert "unclassified objects: 1" in succeed(*tile(tmp_path, "--other", "fat")).err
    found = catalogue(tmp_path)
    assert (found.spec.classes, found.spec.mpp, found.val) == (("Stroma", "Tumor", "other"), 1.0, [])
    by_label = {}
    for patch in found.train:
        x, y = patch.place
        assert np.array_equal(read_image(patch.path), pixels[y : y + patch.height, x : x + patch.width])
        by_label.setdefault(patch.label, []).append(box(x, y, x + patch.width, y + patch.height))
    sides = {label: Counter(round(outline.area**0.5) for outline in boxes) for label, boxes in by_label.items()}
    assert sides[1, 0, 0] == {64: 9}
    assert sides[0, 1, 0] == {64: 36}
    assert sides[1, 1, 0] == {65: 1}
    assert sides[0, 0, 1] == {32: 2}  # too narrow for a whole patch; half-sized ones fit at y = 304 and 320
    assert shapely.union_all(by_label[0, 1, 0]).equals(RING - box(0, 192, 64, 256))
    assert len(build_scenes(found.train, read_image)) == 4
    assert "is not empty" in fail(*tile(tmp_path))


def test_exact_slides_become_masks_and_patients_stay_together(tmp_path):
    for seed, name in enumerate("abc"):
        annotated(tmp_path / "in", name, *USUAL, seed=seed)
    (tmp_path / "patients.csv").write_text("Slide;Patient\na.tif;1\nb;2\nc;1\n")
    patients = "--patients", tmp_path / "patients.csv"
    assert "both from patient 1" in fail(*tile(tmp_path, "--val", "c", *patients))
    succeed(*tile(tmp_path, "--val", "b", *patients))
    found = catalogue(tmp_path)
    assert {(patch.source, patch.patient) for patch in found.train} == {("a", "1"), ("c", "1")}
    expected = np.full((256, 448), 255)
    expected[:, :256], expected[96:160, 96:160], expected[:128, 320:] = 1, 255, 0
    assert np.array_equal(read_mask(found.val[0].mask, found.spec), expected)


def test_a_single_slide_has_no_val_split_and_a_failure_leaves_nothing(tmp_path):
    annotated(tmp_path / "in", "a", *USUAL, feature(box(300, 300, 305, 305), "Speck"))
    assert "single slide has no val" in fail(*tile(tmp_path, "--val", "a"))
    assert "No training patch has Speck" in fail(*tile(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
