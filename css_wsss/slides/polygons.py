"""Label blocks to GeoJSON that QuPath opens, written as they come."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from rasterio.features import shapes

from css_wsss.data.spec import Colour
from css_wsss.files import atomic

TOLERANCE = 1.5  # pixels of the label map


def _polygons(outlines: list[list[list[tuple[float, float]]]]) -> np.ndarray:
    """All at once: `shapely.geometry.shape` walks every point in Python."""
    rings = list(chain.from_iterable(outlines))
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    offsets = tuple(np.cumsum([0, *map(len, parts)]) for parts in (rings, outlines))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)


def trace(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Valid polygons with their holes, and each one's label. Neighbours share their simplified edges."""
    # With 4-connectivity no ring touches itself, which QuPath would refuse.
    found = list(shapes(labels, connectivity=4))
    polygons = _polygons([geometry["coordinates"] for geometry, _ in found])
    # Neighbours must have the same vertices along an edge before they can be simplified together.
    noded = shapely.set_precision(shapely.segmentize(polygons, 1), 1, mode="pointwise")
    # The block's own border stays put, so that it meets the next block's; the last step drops its spare points.
    simple = shapely.simplify(shapely.coverage_simplify(noded, TOLERANCE, simplify_boundary=False), 0)
    return simple, np.array([int(label) for _, label in found])


@contextmanager
def polygon_writer(
    path: Path, classes: Sequence[tuple[str, Colour]], pitch: tuple[float, float]
) -> Iterator[Callable[[int, int, np.ndarray], None]]:
    """Yields `add(top, left, labels)`. Each class in a block is one object, in level-0 pixels."""
    properties = [
        json.dumps({"objectType": "annotation", "classification": {"name": name, "color": colour}})
        for name, colour in classes
    ]
    with atomic(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [\n')
        separator = ""

        def add(top: int, left: int, labels: np.ndarray) -> None:
            nonlocal separator
            if labels.min() >= len(classes):
                return
            polygons, values = trace(np.ascontiguousarray(labels))
            placed = shapely.transform(polygons, lambda xy: ((xy + np.array([left, top])) * pitch[::-1]).round(2))
            for value in np.unique(values[values < len(classes)]):
                area = shapely.multipolygons(placed[values == value])
                area = area if area.is_valid else shapely.make_valid(area, method="structure", keep_collapsed=False)
                geometry = shapely.to_geojson(area)
                file.write(
                    f'{separator}{{"type": "Feature", "geometry": {geometry}, "properties": {properties[value]}}}'
                )
                separator = ",\n"

        yield add
        file.write("\n]}\n")
