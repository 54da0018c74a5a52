from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import css_wsss
from css_wsss.errors import UserError
from css_wsss.inference.segmenter import top_class
from css_wsss.inference.windows import ArraySource, sweep, whole_maps, window_starts
from tests.helpers import noise, save

CPU = torch.device("cpu")
SIZES = st.tuples(st.integers(1, 150), st.integers(1, 150))
OVERLAPS = st.sampled_from([0, 0.2, 0.5])


def context_dependent(windows):
    return windows.float() - windows.float().mean((2, 3), keepdim=True)


def maps(network, images, **options):
    return [found for _, found in whole_maps(sweep(network, map(ArraySource, images), 32, CPU, **options))]


@given(st.integers(1, 3000), OVERLAPS)
def test_windows_cover_the_axis_with_their_overlap(length, overlap):
    starts = window_starts(length, 32, overlap)
    assert (starts[0], starts[-1]) == (0, max(0, length - 32))
    assert all(0 < second - first <= 32 * (1 - overlap) for first, second in pairwise(starts))


@given(st.lists(SIZES, min_size=1, max_size=4), OVERLAPS, st.sampled_from([32, 48, 1024]))
def test_stitching_a_pixelwise_network_gives_back_every_image(sizes, overlap, block):
    images = [noise(seed, *size) for seed, size in enumerate(sizes)]
    for image, found in zip(images, maps(torch.Tensor.float, images, overlap=overlap, block=block), strict=True):
        np.testing.assert_allclose(found.permute(1, 2, 0), image, atol=1e-3)


@given(SIZES, OVERLAPS, st.sampled_from([32, 40, 64]))
def test_blocks_leave_no_seams(size, overlap, block):
    image = [noise(0, *size)]
    in_blocks, whole = (maps(context_dependent, image, overlap=overlap, block=side) for side in (block, 1024))
    torch.testing.assert_close(in_blocks, whole, atol=1e-3, rtol=0)


def test_unwanted_windows_are_skipped_without_changing_wanted_pixels():
    image, wanted, seen = noise(0, 200, 200), np.zeros((200, 200), bool), []
    wanted[60:70, 60:70] = True

    class Partly(ArraySource):
        def read(self, box):
            return super().read(box)[0], wanted[box[0] : box[2], box[1] : box[3]]

    def counting(windows):
        seen.extend(windows)
        return context_dependent(windows)

    ((_, found),) = whole_maps(sweep(counting, [Partly(image)], 32, CPU, block=64))
    assert len(seen) == 1
    torch.testing.assert_close(found[:, wanted], maps(context_dependent, [image])[0][:, wanted])


def test_top_class_is_the_argmax_of_the_enlarged_maps():
    logits = torch.randn(5, 7, 9)
    expected = torch.nn.functional.interpolate(logits[None], (30, 20), mode="bilinear")[0].argmax(0)
    assert torch.equal(top_class(logits, (30, 20)).long(), expected)
    assert not top_class(torch.zeros(3, 4, 4)).any()


@pytest.mark.parametrize("views", [2, 4, 8])
def test_views_are_turned_back_before_averaging(finished, views):
    model = css_wsss.load(finished, "cpu")
    model.views, model.engine = views, torch.Tensor.float
    windows = torch.randint(256, (2, 3, 8, 8), dtype=torch.uint8)
    torch.testing.assert_close(model.window_maps(windows), windows.float())


@pytest.mark.parametrize("size", [(1, 1), (10, 300), (130, 71)])
def test_predict_takes_any_size_as_an_array_or_a_file(finished, size, tmp_path):
    model, image = css_wsss.load(finished / "model", "cpu"), noise(0, *size)
    mask = model.predict(image)
    assert (mask.shape, mask.dtype) == (size, np.uint8)
    assert np.array_equal(mask, model.predict(save(tmp_path / "a.png", image)))
    assert (mask == model.probabilities(image).argmax(0)).mean() > 0.999


def test_predict_refuses_an_array_whose_range_is_unknown(finished):
    with pytest.raises(UserError, match="uint8"):
        css_wsss.load(finished, "cpu").predict(np.zeros((8, 8, 3)))
