"""The steps of docs/slides.md on a real BCSS region, with rough annotations computed from its true mask.

python -m benchmarks.walkthrough --patches BCSS_SAMPLE/training --masks BCSS_TRAINING_MASKS --out runs/walkthrough
"""

import argparse
import json
import re
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
import torch
from rasterio.features import shapes

from benchmarks import processes
from css_wsss.data.images import read_image
from css_wsss.data.masks import read_mask
from css_wsss.data.spec import IGNORED, load_spec
from css_wsss.metrics import Scores
from css_wsss.slides.annotations import paint, read_annotations

SPEC = load_spec("bcss")
REGION, ROWS, COLUMNS, PATCH, MPP = "A0SK", 10, 14, 224, 0.25
INSET, TOLERANCE, MIN_AREA = 16, 16, 150**2  # pixels
WHOLE = (0, 0, ROWS * PATCH, COLUMNS * PATCH)


def stitch(patches: Path, masks: Path) -> tuple[np.ndarray, np.ndarray]:
    image, truth = np.zeros((*WHOLE[2:], 3), np.uint8), np.zeros(WHOLE[2:], np.uint8)
    for path in patches.glob(f"*{REGION}*.png"):
        column, row = divmod(int(re.findall(r"\+(\d+)\[", path.name)[0]), ROWS)
        area = np.s_[row * PATCH : (row + 1) * PATCH, column * PATCH : (column + 1) * PATCH]
        image[area], truth[area] = read_image(path), read_mask(masks / path.name, SPEC)
    return image, truth


def rough_annotations(truth: np.ndarray) -> list[dict[str, object]]:
    """Coarse outlines inside the larger areas of each class, and boxes on mixed tissue, in the upper half alone."""
    features = []
    for geometry, index in shapes(truth[: len(truth) // 2], truth[: len(truth) // 2] != IGNORED):
        area = shapely.geometry.shape(geometry).simplify(TOLERANCE).buffer(-INSET, quad_segs=1)
        if area.area > MIN_AREA:
            properties = {"classification": {"name": SPEC.classes[int(index)], "color": SPEC.palette[int(index)]}}
            features.append({"type": "Feature", "geometry": shapely.geometry.mapping(area), "properties": properties})
    for top, left in product(range(0, len(truth) // 2 - PATCH + 1, 2 * PATCH), range(0, truth.shape[1], PATCH)):
        shares = np.bincount(truth[top : top + PATCH, left : left + PATCH].ravel(), minlength=256) / PATCH**2
        names = [name for name, share in zip(SPEC.classes, shares, strict=False) if share > 0.1]
        if len(names) > 1:
            box = shapely.geometry.mapping(shapely.box(left, top, left + PATCH, top + PATCH))
            features.append({"type": "Feature", "geometry": box, "properties": {"classification": {"names": names}}})
    return features


def rasterised(path: Path) -> np.ndarray:
    annotations, _ = read_annotations(path, WHOLE[2:])
    return paint([(one.area, SPEC.classes.index(one.names[0])) for one in annotations], WHOLE, (1, 1), IGNORED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--patches", "--masks", "--out"):
        parser.add_argument(name, type=Path, required=True)
    options = parser.parse_args()
    out, (image, truth) = options.out, stitch(options.patches, options.masks)
    slide, data, run, results = out / "region.tif", out / "data", out / "run", out / "results"
    if not data.exists():
        out.mkdir(parents=True, exist_ok=True)
        with tifffile.TiffWriter(slide) as tiff:
            for step in (1, 4):
                level = cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
                resolution = {"resolution": (1e4 / MPP / step,) * 2, "resolutionunit": "CENTIMETER"}
                tiff.write(level, tile=(256, 256), compression="zlib", subfiletype=int(step > 1), **resolution)
        (out / "region.geojson").write_text(json.dumps(rough_annotations(truth)))
        processes.css_wsss("data", "tile", slide, "--out", data, "--patch-size", 112)
    processes.css_wsss("run", "--data", data, "--dataset", data / "spec.yaml", "--run-dir", run, "--recipe", "lite")
    processes.css_wsss("predict", "--model", run / "model", "--out", results, slide)

    classes = load_spec(data / "spec.yaml").classes
    to_bcss = np.full(256, IGNORED, np.uint8)
    to_bcss[: len(classes)] = [SPEC.classes.index(name) for name in classes]
    labels = to_bcss[tifffile.imread(results / "region.ome.tif")]
    labels = cv2.resize(labels, truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    annotated = rasterised(out / "region.geojson") != IGNORED
    print(f"Annotated: {annotated.mean():.1%} of the region, with {', '.join(classes)}")
    lower_half = np.arange(len(truth))[:, None] >= len(truth) // 2
    for name, scored in (("outside the annotations", ~annotated), ("lower half", lower_half)):
        scores = Scores(SPEC.classes, boundaries=False)
        scores.update(torch.from_numpy(labels), torch.from_numpy(np.where(scored, truth, np.uint8(IGNORED))))
        print(name, scores.summary())
    matching = (rasterised(results / "region.geojson") == labels)[labels != IGNORED].mean()
    print(f"The GeoJSON matches the label map on {matching:.2%} of tissue pixels")


if __name__ == "__main__":
    main()
