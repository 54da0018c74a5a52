"""Stage 1: class maps from patch labels."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from css_wsss.data.windows import Sample
from css_wsss.inference.pseudo_masks import gate_by_labels
from css_wsss.losses import ImageLabelLoss
from css_wsss.networks import CSS, CamClassifier
from css_wsss.settings import Stage1
from css_wsss.training.stage_module import StageModule, drop_channels

TEMPERATURE = 0.5  # sharpens the teacher's targets


class Stage1Module(StageModule):
    network: CSS | CamClassifier

    def __init__(self, network: CSS | CamClassifier, settings: Stage1, steps: int, seed: int = 0) -> None:
        super().__init__(network, settings, steps, seed)
        self.settings = settings
        self.label_loss = ImageLabelLoss("mask" if isinstance(network, CSS) else "mean")

    def encoder_parameters(self) -> Iterable[nn.Parameter]:
        if isinstance(self.network, CSS):
            return self.network.encoder.parameters()
        # C²RM-Seg gives the last head alone a higher rate.
        return set(self.network.parameters()) - set(self.network.heads[-1].parameters())

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        images = batch["image"].permute(0, 3, 1, 2)
        labels = batch["labels"], batch["bags"], batch["weights"]
        if isinstance(self.network, CamClassifier):
            heads = zip(self.settings.cam_loss_weights, self.network.class_maps(images), strict=True)
            return {"loss": torch.stack([weight * self.label_loss(maps, *labels) for weight, maps in heads]).sum()}

        grid, class_token = self.network.encoder(images)
        noisy = drop_channels(grid, self.settings.token_dropout, self.training)
        logits, orthogonality = self.network.reason(noisy, class_token)
        if (teacher := self.network.teacher) is None:
            parts = {"label_loss": self.label_loss(logits, *labels)}
        else:
            guesses = teacher(noisy).float()  # first: autocast would reuse weights that it cast without gradients
            with torch.no_grad():
                targets = (gate_by_labels(teacher(grid).float(), batch["support"]) / TEMPERATURE).softmax(1)
            parts = {
                "label_loss": self.label_loss(guesses, *labels),
                # From zero, because the first targets are noise.
                "consistency_loss": self.settings.consistency * self.progress * F.cross_entropy(guesses, targets),
                "dense_loss": F.cross_entropy(logits.float(), targets),
            }
        total = sum(parts.values(), self.settings.orthogonality_weight * orthogonality)  # Eq. 42
        return {"loss": total, **parts, "orthogonality_loss": orthogonality}
