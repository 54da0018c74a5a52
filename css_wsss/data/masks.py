"""Mask files: class indices in memory, palette PNGs on disk."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from css_wsss.data.images import open_image, to_rgb
from css_wsss.data.spec import IGNORED, WHITE, Colour, DatasetSpec
from css_wsss.errors import UserError
from css_wsss.files import atomic


def colour_table(spec: DatasetSpec) -> np.ndarray:
    """(256, 3) colours by index; white where there is no class."""
    table = np.full((256, 3), 255, np.uint8)
    table[: len(spec.classes)] = spec.palette
    return table


def overlay(pixels: np.ndarray, mask: np.ndarray, spec: DatasetSpec, opacity: float = 0.4) -> np.ndarray:
    tinted = cv2.addWeighted(pixels, 1 - opacity, colour_table(spec)[mask], opacity, 0)
    return np.where((mask == IGNORED)[..., None], pixels, tinted)


def write_mask(path: Path, mask: np.ndarray, spec: DatasetSpec) -> None:
    stored = np.arange(256, dtype=np.uint8)
    stored[IGNORED] = spec.stored_ignored
    image = Image.fromarray(cv2.LUT(mask, stored))
    image.putpalette(colour_table(spec).tobytes())
    # Masks come in their thousands; the record that closes the step is the file that is synced.
    with atomic(path, sync=False) as partial:
        image.save(partial, "PNG", compress_level=1)


def read_mask(path: Path, spec: DatasetSpec) -> np.ndarray:
    """(H, W) uint8 class indices, with `IGNORED` for no class."""
    image = open_image(path)
    if image.mode == "P":
        codes = np.asarray(image)
        palette = np.zeros((256, 3), int)
        entries = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(entries)] = entries
        used = {code: tuple(palette[code].tolist()) for code in _used(codes)}
        meaning = _palette_meaning(used, tuple(palette[0].tolist()), spec, path)
    elif image.mode in ("RGB", "RGBA", "CMYK"):
        codes, used = _index_colours(to_rgb(image, path), path)
        meaning = _colour_meaning(used, spec, path)
    else:
        values = np.asarray(image.getchannel(0) if image.mode == "LA" else image)
        if values.dtype == np.uint16 and np.isin(values, (0, 65535)).all():
            values = values >> 8
        codes = values.astype(np.uint8)
        if values.dtype != np.uint8 and (codes != values).any():
            raise _out_of_range(path, values[codes != values][0], spec)
        meaning = _grey_meaning({code: code for code in _used(codes)}, spec, path)
    table = np.zeros(256, np.uint8)
    table[list(meaning)] = list(meaning.values())
    return cv2.LUT(codes, table)


def value_counts(mask: np.ndarray) -> np.ndarray:
    """How often each of the 256 values occurs."""
    return np.array(Image.fromarray(mask).histogram())


def _used(codes: np.ndarray) -> list[int]:
    return np.flatnonzero(value_counts(codes)).tolist()


def _index_colours(pixels: np.ndarray, path: Path) -> tuple[np.ndarray, dict[int, Colour]]:
    packed = pixels[..., 0].astype(np.int32) << 16 | pixels[..., 1].astype(np.int32) << 8 | pixels[..., 2]
    colours = np.unique(packed)
    if len(colours) > 256:
        raise UserError(f"{path} has {len(colours)} colours. Save masks as PNG, without smoothing or JPEG.")
    used = {code: (c >> 16, c >> 8 & 255, c & 255) for code, c in enumerate(colours.tolist())}
    return np.searchsorted(colours, packed).astype(np.uint8), used


def _out_of_range(path: Path, value: object, spec: DatasetSpec) -> UserError:
    ignored = "" if spec.ignore_index is None else f" and ignores {spec.ignore_index}"
    return UserError(
        f"{path} holds the value {value}, but '{spec.name}' has classes 0 to {len(spec.classes) - 1}{ignored}. "
        "Check --dataset and the spec's ignore_index."
    )


def _grey_meaning(levels: dict[int, int], spec: DatasetSpec, path: Path) -> dict[int, int]:
    known = {index: index for index in range(len(spec.classes))}
    if spec.ignore_index is not None:
        known[spec.ignore_index] = IGNORED
    if len(spec.classes) == 2 and set(levels.values()) <= {0, 255}:
        known.setdefault(255, 1)
    for level in levels.values():
        if level not in known:
            raise _out_of_range(path, level, spec)
    return {code: known[level] for code, level in levels.items()}


def _is_grey(colours: dict[int, Colour]) -> bool:
    return all(len(set(colour)) == 1 for colour in colours.values())


def _colour_meaning(colours: dict[int, Colour], spec: DatasetSpec, path: Path) -> dict[int, int]:
    known = {colour: index for index, colour in enumerate(spec.palette)}
    # Between two classes with nothing ignored, an all-white mask is the 255 of a 0/255 mask.
    if len(spec.classes) > 2 or spec.ignore_index is not None or not _is_grey(colours):
        known.setdefault(WHITE, IGNORED)
    strangers = [colour for colour in colours.values() if colour not in known]
    if not strangers:
        return {code: known[colour] for code, colour in colours.items()}
    if _is_grey(colours):
        return _grey_meaning({code: colour[0] for code, colour in colours.items()}, spec, path)
    raise UserError(
        f"{path} holds the colour #{bytes(strangers[0]).hex()}, which no class of '{spec.name}' has. "
        "Check --dataset and the spec's colours."
    )


def _palette_meaning(colours: dict[int, Colour], first_colour: Colour, spec: DatasetSpec, path: Path) -> dict[int, int]:
    meaning = {code: IGNORED if code == spec.stored_ignored else code for code in colours}
    classes = [code for code in colours if meaning[code] != IGNORED]
    palette = spec.palette
    wrong = [code for code in classes if code >= len(palette) or colours[code] != palette[code]]
    # A grey image saved with a palette starts at black, where ours has the first class.
    if not wrong and (classes or first_colour != (0, 0, 0)):
        return meaning
    if _is_grey(colours):
        return _grey_meaning({code: colour[0] for code, colour in colours.items()}, spec, path)
    if max(wrong, default=0) >= len(palette):
        raise _out_of_range(path, max(wrong), spec)
    if wrong and spec.colours:
        code = wrong[0]
        raise UserError(
            f"{path} shows index {code} as #{bytes(colours[code]).hex()}, but '{spec.name}' draws "
            f"{spec.classes[code]} as {spec.colours[code]}: it may belong to another data set. Check --dataset "
            "and the spec's colours, or save the mask as RGB if an editor reordered its palette."
        )
    return meaning
