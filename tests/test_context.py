from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from css_wsss.data.augment import Appearance
from css_wsss.data.geometry import Geometry, choose_geometry
from css_wsss.data.holdout import hold_out
from css_wsss.data.patches import Patch
from css_wsss.data.places import build_scenes
from css_wsss.data.scenes import CachedReader, Scene
from css_wsss.data.spec import DatasetSpec
from css_wsss.data.synthetic import draw_tissue
from css_wsss.data.views import Views
from css_wsss.data.windows import LabelledWindows, MaskedWindows
from css_wsss.inference.pseudo_masks import pseudo_masks
from css_wsss.training.stage2 import pick_tokens

IMAGE = draw_tissue(np.random.default_rng(0), 192, 256)[0]
PLAIN = Appearance(0, 0)
SPEC = DatasetSpec(classes=("a", "b"))


def cut(image, stride, unit=1, size=64, label=lambda y, x: (1, 0)):
    """Patches of an image, and their pixels by path."""
    patches, pixels = [], {}
    for y in range(0, image.shape[0] - size + 1, stride):
        for x in range(0, image.shape[1] - size + 1, stride):
            path = Path(f"{y}-{x}")
            patches.append(Patch(path, path.name, label(y, x), "slide", None, (x * unit, y * unit), size, size))
            pixels[path] = image[y : y + size, x : x + size]
    return patches, pixels


def joined(patches):
    return Scene.of(patches, np.array([patch.place[::-1] for patch in patches]))


def views(scenes, window=64, scale=1.0, repeats=8, balance=0.0, seed=0):
    return Views(scenes, Geometry(scale, window), repeats=repeats, balance=balance, quarter_turns=True, seed=seed)


@pytest.mark.parametrize("stride", [32, 64])
@pytest.mark.parametrize("unit", [1, 2, 4])
def test_patches_rejoin_at_any_magnification_of_their_coordinates(stride, unit):
    patches, pixels = cut(IMAGE, stride, unit)
    (scene,) = build_scenes(patches, pixels.get)
    assert np.array_equal(scene.compose(lambda patch: pixels[patch.path]), IMAGE)


@pytest.mark.parametrize("stride", [32, 64])
def test_places_that_the_pixels_contradict_are_not_joined(stride):
    patches, pixels = cut(IMAGE, stride)
    pixels = {path: draw_tissue(np.random.default_rng(seed), 64, 64)[0] for seed, path in enumerate(pixels)}
    assert len(build_scenes(patches, pixels.get)) == len(patches)


def test_windows_grow_only_where_there_is_context():
    patches, _ = cut(IMAGE, 32)
    alone = [Scene.of([patch]) for patch in patches]
    assert choose_geometry([joined(patches)], SPEC, 224, resize=False) == Geometry(1, 224)
    assert choose_geometry(alone, SPEC, 224, resize=False) == Geometry(1, 64)
    assert choose_geometry(alone, SPEC, 224, resize=True) == Geometry(3.5, 224)


@pytest.mark.parametrize(("window", "scale"), [(96, 1.0), (128, 0.5), (48, 1.0)])
def test_bags_support_and_masks_stay_in_register_with_the_image(window, scale):
    truth = np.zeros((192, 256), np.uint8)
    truth[:128, 128:] = 1
    patches, pixels = cut(np.dstack([truth * 255] * 3), 64, label=lambda y, x: (1 - truth[y, x], truth[y, x]))
    common = views([joined(patches)], window, scale), pixels.get, PLAIN
    labelled = LabelledWindows(*common)
    masked = MaskedWindows(*common, read_mask=lambda p: pixels[p.path][..., 0] // 255, crop=32, crop_appearance=PLAIN)
    for number in range(16):
        sample = labelled[number]
        bright = torch.nn.functional.avg_pool2d(sample["image"][None, ..., 0] / 255, 16)[0]
        torch.testing.assert_close(sample["support"][1], bright, atol=0.07, rtol=0)
        for bag, label in zip(sample["bags"], sample["labels"], strict=True):
            assert (bright[bag == 1] - label[1]).abs().max() < 0.07
        sample = masked[number]
        assert ((sample["crop"][..., 0] > 127) == sample["mask"]).float().mean() > 0.93


def test_a_turned_crop_keeps_each_token_over_its_own_pixels():
    patches, pixels = cut(IMAGE, 64)
    common = views([joined(patches)], 96, 1.0), pixels.get, PLAIN
    masked = MaskedWindows(*common, read_mask=lambda p: pixels[p.path][..., 0], crop=48, crop_appearance=PLAIN)

    def cell_sums(image):
        return image.long().unflatten(0, (-1, 16)).unflatten(2, (-1, 16)).sum((1, 3))

    directions = set()
    for number in range(40):
        sample = masked[number]
        cells = sample["cells"]
        assert torch.equal(pick_tokens(cell_sums(sample["image"])[None], cells[None])[0], cell_sums(sample["crop"]))
        assert torch.equal(sample["mask"], sample["crop"][..., 0])
        directions.add((int(cells[1, 0] - cells[0, 0]), int(cells[0, 1] - cells[0, 0])))
    assert len(directions) == 8


def test_label_sets_are_drawn_by_the_root_of_their_counts():
    patches, _ = cut(np.zeros((64, 64 * 17, 3), np.uint8), 64, label=lambda y, x: (1, 0) if x else (0, 1))
    pool = views([Scene.of([patch]) for patch in patches], repeats=10, balance=0.5)
    drawn = Counter(pool[number].scene.patches[0].label for number in range(170))
    assert drawn == {(1, 0): 136, (0, 1): 34}


def test_every_seed_sees_the_same_pool_in_another_order():
    scenes = [joined(cut(IMAGE, 32)[0])]
    first, second = (
        [(v[n].box, v[n].orientation) for n in range(v.pool)] for v in (views(scenes, seed=s) for s in (0, 1))
    )
    assert first != second
    assert sorted(first) == sorted(second)


def test_pseudo_masks_obey_labels_neighbours_and_white():
    image = np.full((64, 96, 3), 120, np.uint8)
    image[:8, -16:] = 255
    patches, pixels = cut(image, 32, label=lambda y, x: (1, 1) if x else (1, 0))
    leaning_to_b = SimpleNamespace(
        card=SimpleNamespace(dataset=SPEC.model_copy(update={"white_background": True})),
        logits=lambda images: ((tag, torch.tensor([0.0, 1.0]).view(2, 1, 1)) for tag, _ in images),
    )
    (_, only_a), (_, both) = pseudo_masks(leaning_to_b, [joined(patches)], pixels.get)
    expected = np.zeros((64, 64), np.uint8)
    assert np.array_equal(only_a, expected)
    expected[:, 32:], expected[:8, -16:] = 1, 255
    assert np.array_equal(both, expected)


def test_held_out_patches_come_from_other_patients_and_show_every_class():
    patches = [Patch(Path(), f"{n}", (1, int(n < 30)), f"slide{n // 5}", f"patient{n // 10}") for n in range(100)]
    train, held = hold_out(patches)
    assert {patch.patient for patch in train}.isdisjoint(patch.patient for patch in held)
    assert len(train) + len(held) == 100
    assert all(any(patch.label[1] for patch in part) for part in (train, held))


def test_the_patch_cache_is_bounded():
    reads = []
    read = CachedReader(lambda path: reads.append(path) or np.zeros(10, np.uint8), limit=25)
    for path in "abacab":
        read(path)
    assert reads == list("abcb")
