"""Images as data URIs, which keep the page in one file."""

import base64
import io
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from css_wsss.data.masks import colour_table
from css_wsss.data.spec import IGNORED, DatasetSpec

SIDE = 360


def _uri(data: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"


def _small(image: Image.Image, kind: str, **options: Any) -> str:
    image.thumbnail((SIDE, SIDE))
    image.save(data := io.BytesIO(), kind, **options)
    return _uri(data, kind)


def photo(pixels: np.ndarray) -> str:
    return _small(Image.fromarray(pixels), "jpeg", quality=85)


def mask_layer(mask: np.ndarray, spec: DatasetSpec) -> str:
    """Transparent where there is no class."""
    image = Image.fromarray(mask)
    image.putpalette(colour_table(spec).tobytes())
    return _small(image, "png", transparency=IGNORED)


def probability_layer(probabilities: np.ndarray, spec: DatasetSpec) -> str:
    """The classes' colours, mixed by probability."""
    return photo(np.tensordot(probabilities, np.array(spec.palette, np.float32), (0, 0)).clip(0, 255).astype(np.uint8))


def drawing(figure: Figure) -> str:
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(data := io.BytesIO(), format="png", dpi=110)
    return _uri(data, "png")
