"""The model card: all that is needed, beside the weights, to rebuild a network and feed it rightly."""

from pydantic import PositiveFloat

from css_wsss.data.spec import DatasetSpec
from css_wsss.schema import Schema
from css_wsss.settings import Orientations, Side, Stage1Network, Stage2Network

FORMAT = 1


class Card(Schema):
    format: int = FORMAT
    version: str
    dataset: DatasetSpec
    scale: PositiveFloat  # working pixels per pixel of a training patch
    window: Side
    views: Orientations
    network: Stage1Network | Stage2Network
