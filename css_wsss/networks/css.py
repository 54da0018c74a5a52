"""The Causal Spectral Segmenter: encoder, C²RM, CCP, MSGR, decoder."""

from collections.abc import Sequence

from torch import Tensor, nn

from css_wsss.networks.c2rm import C2RM
from css_wsss.networks.ccp import CCP
from css_wsss.networks.encoder import VitEncoder
from css_wsss.networks.mask_decoder import MaskDecoder
from css_wsss.networks.msgr import MSGR
from css_wsss.networks.teacher import Teacher

DROPOUT = 0.1


def _narrowing(in_width: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_width, width), nn.GELU(), nn.Dropout(DROPOUT))


class CSS(nn.Module):
    """With `teacher`, a `Teacher` sits beside the network, and a linear layer replaces the mask decoder."""

    def __init__(
        self,
        encoder: VitEncoder,
        classes: int,
        *,
        width: int | None = None,
        c2rm: bool = False,
        ccp: bool = True,
        msgr: bool = True,
        msgr_layers: int = 8,
        msgr_scales: Sequence[int] = (10, 12, 14),
        teacher: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.narrow = _narrowing(encoder.width, width) if width else nn.Identity()
        width = width or encoder.width
        self.teacher = Teacher(encoder.width, width, classes) if teacher else None
        self.decoder = nn.Linear(width, classes) if teacher else MaskDecoder(width, classes)
        self.c2rm = C2RM(width) if c2rm else None
        self.ccp = CCP(width) if ccp else None
        self.msgr = MSGR(width, msgr_layers, msgr_scales, DROPOUT, start_at_zero=teacher) if msgr else None

    def forward(self, images: Tensor) -> Tensor:
        """The CAMs, (B, C, H / 16, W / 16)."""
        return self.reason(*self.encoder(images))[0]

    def reason(self, grid: Tensor, class_token: Tensor) -> tuple[Tensor, Tensor]:
        """The CAMs and the orthogonality loss, from the encoder's tokens."""
        grid = self.narrow(grid)
        orthogonality = grid.new_zeros(())
        if self.c2rm:
            grid = self.c2rm(grid.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        if self.ccp:
            tokens, orthogonality = self.ccp(grid.flatten(1, 2), self.narrow(class_token))
            grid = tokens.unflatten(1, grid.shape[1:3])
        if self.msgr:
            grid = self.msgr(grid)
        return self.decoder(grid).permute(0, 3, 1, 2), orthogonality
