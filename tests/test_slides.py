import csv
import json
import signal
import subprocess

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.features import rasterize
from shapely.geometry import shape

import css_wsss
from css_wsss.data.synthetic import draw_tissue
from css_wsss.slides.ledger import Ledger
from css_wsss.slides.polygons import trace
from css_wsss.slides.reader import ScaledSlide, open_slide
from tests.helpers import COMMAND, contents, fail, feature, noise, save, succeed, write_geojson, write_slide
from tests.test_interruptions import interrupt

TISSUE = draw_tissue(np.random.default_rng(5), 400, 480)[0]
AREA = np.s_[800:1200, 760:1240]  # across the corner where four blocks meet


@pytest.fixture(scope="module")
def glass():
    pixels = np.full((1400, 2300, 3), 243, np.uint8)
    pixels[AREA] = TISSUE
    return pixels


@pytest.fixture
def predict(finished, tmp_path):
    return "predict", "--model", finished / "model", "--out", tmp_path / "out"


def summary(tmp_path):
    return list(csv.DictReader((tmp_path / "out/summary.csv").read_text().splitlines()))


def test_a_slide_at_twice_the_resolution(glass, finished, predict, tmp_path):
    slide = write_slide(tmp_path / "=case 1.tif", glass.repeat(2, 0).repeat(2, 1), mpp=0.5, levels=(1, 2, 16))
    succeed(*predict, slide, "--confidence")
    with tifffile.TiffFile(tmp_path / "out/=case 1.ome.tif") as tiff:
        labels, half, _ = (level.asarray() for level in tiff.series[0].levels)
        assert tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]["PhysicalSizeX"] == 1
    assert np.array_equal(half, labels[::2, ::2])
    tissue = labels != 255
    assert tissue.sum() == pytest.approx(400 * 480, rel=0.01)
    assert (labels == css_wsss.load(finished, "cpu").predict(glass))[tissue].mean() > 0.9999

    features = json.loads((tmp_path / "out/=case 1.geojson").read_text())["features"]
    names = ["tumour", "stroma", "lymphocytes"]
    areas = [(shape(f["geometry"]), names.index(f["properties"]["classification"]["name"])) for f in features]
    assert all(area.is_valid for area, _ in areas)
    assert all(len(f["properties"]["classification"]["color"]) == 3 for f in features)
    again = rasterize(areas, (2800, 4600), fill=255, dtype="uint8")[::2, ::2]
    assert (again == labels)[tissue].mean() > 0.98

    (row,) = summary(tmp_path)
    assert row["slide"] == "'=case 1"
    assert float(row["stroma_mm2"]) == pytest.approx((labels == 1).sum() / 1e6)
    assert float(row["stroma_share"]) == pytest.approx((labels == 1).sum() / tissue.sum(), abs=1e-6)
    confidence = tifffile.imread(tmp_path / "out/=case 1.confidence.ome.tif")
    assert confidence[tissue].min() >= 85
    assert not confidence[~tissue].any()


def test_the_best_level_is_read(glass, tmp_path):
    with open_slide(write_slide(tmp_path / "a.tif", glass)) as slide:
        assert [ScaledSlide(slide, scale, scale).level() for scale in (1, 0.3, 0.2505, 0.1)] == [0, 0, 1, 1]
        assert (slide.read(1390, 2290, 20, 20, 0)[-1, -1] == 255).all()


def test_a_roi_limits_the_areas(glass, predict, tmp_path):
    ring = shapely.box(900, 900, 1100, 1100) - shapely.box(950, 950, 1050, 1050)
    succeed(
        *predict,
        write_slide(tmp_path / "a.tif", glass),
        "--roi",
        write_geojson(tmp_path / "r.geojson", feature(ring)),
    )
    assert float(summary(tmp_path)[0]["total_tissue_mm2"]) == 0.03


def test_tissue_unlike_any_class_is_reported(predict, tmp_path):
    blood = np.clip(noise(0, 400, 480) // 8 + np.array([200, 10, 20]), 0, 255).astype(np.uint8)
    result = succeed(*predict, write_slide(tmp_path / "blood.tif", blood), write_slide(tmp_path / "usual.tif", TISSUE))
    strange, usual = (float(row["total_uncertain_share"]) for row in summary(tmp_path))
    assert (strange > 0.9, usual < 0.3) == (True, True)
    (marked,) = json.loads((tmp_path / "out/blood.uncertain.geojson").read_text())["features"]
    assert shape(marked["geometry"]).area == pytest.approx(strange * 400 * 480, rel=0.02)
    assert "blood.tif is unlike the training tissue" in result.err


def test_resolution_is_never_guessed(predict, run, tmp_path):
    slide = write_slide(tmp_path / "a.tif", TISSUE[:20, :30], mpp=None, levels=(1,))
    assert "--mpp" in fail(*predict, slide)
    assert "--mpp" in fail(*predict, write_slide(tmp_path / "72dpi.tif", TISSUE, mpp=352.8))
    card = run / "model/model.json"
    card.write_text(card.read_text().replace('"mpp": 1.0', '"mpp": null'))
    assert "--model-mpp" in fail(*predict, slide, "--model", run, "--mpp", 1)
    succeed(*predict, slide, "--model", run, "--mpp", 1, "--model-mpp", 2)
    assert tifffile.imread(tmp_path / "out/a.ome.tif").shape == (10, 15)


def test_a_batch_survives_a_broken_slide_keeps_twins_apart_and_resumes(predict, tmp_path):
    write_slide(tmp_path / "in/x/a.tif", TISSUE)
    write_slide(tmp_path / "in/y/a.tif", TISSUE[:200])
    save(tmp_path / "in/z/A.jpg", TISSUE[:50])
    write_slide(tmp_path / "in/glass.tif", np.full((300, 300, 3), 240, np.uint8))
    (tmp_path / "in/broken.svs").write_bytes(b"II*\0 cut short")
    assert "broken.svs cannot be read" in fail(*predict, tmp_path / "in")
    areas = {row["slide"]: float(row["total_tissue_mm2"]) for row in summary(tmp_path)}
    assert areas == {"a": 0.192, "a-y": 0.096, "glass": 0}
    assert Image.open(tmp_path / "out/A-z.png").size == (480, 50)

    (tmp_path / "in/broken.svs").unlink()
    write_slide(tmp_path / "in/y/a.tif", TISSUE[:96])
    assert "3 of 4 inputs were finished already" in succeed(*predict, tmp_path / "in").err
    assert float(summary(tmp_path)[1]["total_tissue_mm2"]) == 0.04608


def test_results_never_replace_the_users_files(predict, tmp_path):
    image, theirs = save(tmp_path / "in/a.png", TISSUE[:40]), save(tmp_path / "out/a.png", noise())
    before = theirs.read_bytes()
    assert "holds the inputs" in fail(*predict, theirs)
    succeed(*predict, image)
    assert theirs.read_bytes() == before
    assert (tmp_path / "out/a-in.png").exists()


def test_a_slide_that_another_process_holds_is_left_to_it(predict, tmp_path):
    slides = [write_slide(tmp_path / f"{name}.tif", TISSUE[:100]) for name in "ab"]
    with Ledger(tmp_path / "out").turn("a"):
        subprocess.run([*COMMAND, *predict, *slides], check=True)
    assert [row["slide"] for row in summary(tmp_path)] == ["b"]


def test_a_killed_batch_carries_on(glass, predict, tmp_path):
    slides = [write_slide(tmp_path / f"{name}.tif", glass) for name in "abc"]
    interrupt([*predict, *slides], (tmp_path / "out/.partial-b.geojson").exists, signal.SIGKILL)
    assert "1 of 3 inputs were finished already" in succeed(*predict, *slides).err
    files = contents(tmp_path / "out")
    assert files["a.geojson"] == files["b.geojson"] == files["c.geojson"]
    assert not [name for name in files if ".partial" in name]


def test_a_large_ordinary_image_is_a_slide_and_an_image(predict, tmp_path):
    succeed(*predict, save(tmp_path / "strip.png", np.tile(TISSUE[:64], (1, 9, 1))))
    assert np.array_equal(Image.open(tmp_path / "out/strip.png"), tifffile.imread(tmp_path / "out/strip.ome.tif"))
    assert float(summary(tmp_path)[0]["total_tissue_mm2"]) == pytest.approx(64 * 4320 / 1e6)


def test_a_large_image_that_exif_turns_gets_an_upright_mask(predict, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.tile(TISSUE[:64], (1, 9, 1))).save(tmp_path / "strip.jpg", exif=exif)
    succeed(*predict, tmp_path / "strip.jpg")
    assert Image.open(tmp_path / "out/strip.png").size == (64, 4320)


def test_a_small_image_that_exif_turns_gets_an_upright_mask_under_a_roi(predict, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(TISSUE[:64, :200]).save(tmp_path / "small.jpg", exif=exif)
    area = {"type": "Feature", "geometry": shapely.box(0, 0, 60, 150).__geo_interface__, "properties": {}}
    (tmp_path / "roi.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": [area]}))
    succeed(*predict, "--roi", tmp_path / "roi.geojson", tmp_path / "small.jpg")
    assert Image.open(tmp_path / "out/small.png").size == (64, 200)


@given(st.integers(0, 999), st.sampled_from([1, 2, 5]))
def test_polygons_of_a_fragmented_map_are_valid_and_leave_no_gap(seed, grain):
    labels = np.random.default_rng(seed).integers(0, 3, (12, 15), np.uint8).repeat(grain, 0).repeat(grain, 1)
    polygons, _ = trace(labels)
    assert shapely.is_valid(polygons).all()
    assert shapely.area(polygons).sum() == pytest.approx(labels.size)
    assert shapely.union_all(polygons).area == pytest.approx(labels.size)


def test_holes_are_kept():
    labels = np.zeros((30, 30), np.uint8)
    labels[10:20, 10:20] = 255
    polygons, values = trace(labels)
    assert [(polygon.area, len(polygon.interiors)) for polygon in polygons[values == 0]] == [(800, 1)]


def test_real_slides(real_data, predict, tmp_path):
    message = fail(*predict, real_data / "slides")
    assert "tcga-cr-7395-01a-01-ts1.svs records no resolution" in message
    assert [(row["slide"], row["mpp"]) for row in summary(tmp_path)] == [("cmu-1-small-region", "0.499")]
