"""Putting a stage together: its network, its training windows and its module."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from css_wsss import __version__
from css_wsss.data.augment import Appearance
from css_wsss.data.patches import Patch
from css_wsss.data.training_data import TrainingData
from css_wsss.data.windows import LabelledWindows, MaskedWindows
from css_wsss.inference.architecture import Network, build_network, pretrained, self_contained
from css_wsss.inference.card import Card
from css_wsss.inference.segmenter import Segmenter
from css_wsss.networks import CSS, DualPath, VitEncoder
from css_wsss.networks.feature_cache import FeatureCache
from css_wsss.networks.weights import Backbone
from css_wsss.settings import Encoder, Settings, Stage1, Stage2
from css_wsss.training.stage1 import Stage1Module
from css_wsss.training.stage2 import Stage2Module
from css_wsss.training.stage_module import StageModule

MaskReader = Callable[[Patch], np.ndarray]


@dataclass(frozen=True)
class Stage:
    module: StageModule
    windows: LabelledWindows | MaskedWindows
    segmenter: Segmenter


def assemble(
    stage: Stage1 | Stage2,
    settings: Settings,
    data: TrainingData,
    read_mask: MaskReader | None,
    backbone: Callable[[Encoder], Backbone] = pretrained,
) -> Stage:
    geometry, views = data.geometry, data.views(settings.seed)
    torch.manual_seed(settings.seed)
    network = build_network(stage, len(settings.dataset.classes), geometry.window, backbone)
    card = Card(
        version=__version__,
        dataset=settings.dataset,
        scale=geometry.scale,
        window=geometry.window,
        views=stage.test_views,
        network=self_contained(stage),
    )
    steps, common = stage.steps(views.per_epoch), (views, data.read, data.appearance())
    segmenter = Segmenter(network, card)
    if isinstance(stage, Stage1):
        assert not isinstance(network, DualPath)
        return Stage(Stage1Module(network, stage, steps, settings.seed), LabelledWindows(*common), segmenter)
    assert isinstance(network, DualPath) and read_mask
    crop_appearance = Appearance(stage.stain_jitter, blur=0)
    windows = MaskedWindows(*common, read_mask=read_mask, crop=stage.crop, crop_appearance=crop_appearance)
    return Stage(Stage2Module(network, stage, steps, settings.seed), windows, segmenter)


def frozen_encoder(network: Network) -> VitEncoder | None:
    encoder = (
        network.semantic if isinstance(network, DualPath) else network.encoder if isinstance(network, CSS) else None
    )
    return encoder if encoder and encoder.frozen else None


def use_cache(network: Network, cache: FeatureCache) -> None:
    if encoder := frozen_encoder(network):
        encoder.use_cache(cache)


@torch.no_grad()
def calibrate(network: Network, data: TrainingData, device: torch.device) -> None:
    """Fit the statistics of a frozen encoder's features to the training tissue."""
    if encoder := frozen_encoder(network):
        images = torch.from_numpy(data.sample()).to(device).permute(0, 3, 1, 2)
        encoder.calibrate(images)
        if isinstance(network, DualPath):
            network.novelty.fit(encoder(images)[0])
