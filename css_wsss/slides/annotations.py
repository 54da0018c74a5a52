"""QuPath's GeoJSON, as its versions write it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine
from shapely.geometry import shape

from css_wsss.data.spec import Colour
from css_wsss.errors import UserError
from css_wsss.files import read_json
from css_wsss.inference.windows import Box

SUFFIXES = (".geojson", ".json")
DETECTIONS = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")


@dataclass(frozen=True)
class Annotation:
    area: shapely.Geometry  # in level-0 pixels
    names: tuple[str, ...]  # empty if unclassified
    colour: Colour | None


def find_annotations(slide: Path, location: Path | None, *, alone: bool) -> Path:
    """The slide's file in a folder, or beside the slide. One file can only describe a slide that is `alone`."""
    if location and not location.is_dir():
        if not alone:
            raise UserError(f"{location} cannot describe several slides. Give a folder with a STEM.geojson for each.")
        return location
    folder = location or slide.parent
    for name in (slide.stem, slide.name, slide.stem.removesuffix(".ome")):
        for suffix in SUFFIXES:
            if (folder / f"{name}{suffix}").is_file():
                return folder / f"{name}{suffix}"
    raise UserError(f"{slide} has no {slide.stem}.geojson in {folder}. Export it from QuPath, or leave the slide out.")


def read_annotations(path: Path, size: tuple[int, int]) -> tuple[list[Annotation], Counter[str]]:
    """The annotated areas on a slide of that (height, width), and counts of what is not one."""
    document = read_json(path)
    features = document.get("features", [document]) if isinstance(document, dict) else document
    annotations, skipped = [], Counter[str]()
    slide = shapely.box(0, 0, size[1], size[0])
    for number, feature in enumerate(features if isinstance(features, list) else [features], 1):
        try:
            properties = feature.get("properties") or {}
            geometry = feature.get("geometry", feature)
            if properties.get("objectType", properties.get("object_type", feature.get("id"))) in DETECTIONS:
                skipped["detections"] += 1
            elif geometry is None or (area := _polygons(shape(geometry))).is_empty:
                skipped["points and lines"] += 1
            elif (inside := _polygons(area & slide)).is_empty:
                raise UserError(
                    f"{path}: object {number} lies outside the slide's {size[1]} × {size[0]} pixels. "
                    "Check that the file belongs to this slide."
                )
            else:
                annotations.append(Annotation(inside, *_classification(properties.get("classification") or {})))
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
            raise UserError(
                f"{path}: object {number} is not GeoJSON ({error!r}). Export it from QuPath again."
            ) from error
    return annotations, skipped


def _polygons(geometry: shapely.Geometry) -> shapely.Geometry:
    # A hand-drawn outline may cross itself.
    valid = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    return shapely.union_all([part for part in shapely.get_parts(valid) if part.area > 0])


def _classification(value: Any) -> tuple[tuple[str, ...], Colour | None]:
    value = {"name": value} if isinstance(value, str) else value
    # QuPath joins several classes into one name with colons.
    names = value.get("names") or (value.get("name") or "").split(":")
    colour = value.get("color", value.get("colorRGB"))
    if isinstance(colour, int):
        colour = (colour >> 16 & 255, colour >> 8 & 255, colour & 255)
    colour = (int(colour[0]), int(colour[1]), int(colour[2])) if isinstance(colour, list | tuple) else None
    return tuple(name.strip() for name in names if name.strip()), colour


def paint(areas: Sequence[tuple[shapely.Geometry, int]], box: Box, pitch: tuple[float, float], fill: int) -> np.ndarray:
    """Level-0 areas with their values, later ones on top, on a box of a grid with that pitch."""
    top, left, bottom, right = box
    canvas = np.full((bottom - top, right - left), fill, np.uint8)
    if areas:
        rasterize(areas, out=canvas, transform=Affine(pitch[1], 0, left * pitch[1], 0, pitch[0], top * pitch[0]))
    return canvas


def footprint(box: Box, pitch: tuple[float, float]) -> shapely.Geometry:
    """A box of a grid with that pitch, in level-0 pixels."""
    top, left, bottom, right = box
    return shapely.box(left * pitch[1], top * pitch[0], right * pitch[1], bottom * pitch[0])
