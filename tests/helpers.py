import contextlib
import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
import tifffile
from PIL import Image

from css_wsss.cli.main import main

TINY = Path(__file__).parent / "tiny.yaml"
ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "css_wsss"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


def cli(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def succeed(*arguments):
    result = cli(*arguments)
    assert result.status == 0, result.err
    return result


def fail(*arguments):
    """The message of a command that must fail."""
    result = cli(*arguments)
    assert result.status == 1, result.out
    return result.err[result.err.index("css-wsss: error:") :]


def start(data, run):
    return "--data", data, "--dataset", data / "spec.yaml", "--run-dir", run, "--config", TINY


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def noise(seed=0, height=32, width=32):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_slide(path, pixels, mpp=1.0, levels=(1, 4)):
    """A pyramid that OpenSlide reads: every level is a top-level page."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for step in levels:
            resolution = {"resolution": (1e4 / mpp / step,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            level = np.asarray(Image.fromarray(pixels).reduce(step))
            tiff.write(level, tile=(256, 256), compression="zlib", subfiletype=int(step > 1), **resolution)
    return path


def feature(area, *names):
    classification = {"name": names[0]} if len(names) == 1 else {"names": list(names)}
    properties = {"objectType": "annotation"} | ({"classification": classification} if names else {})
    return {"type": "Feature", "geometry": shapely.geometry.mapping(area), "properties": properties}


def write_geojson(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
