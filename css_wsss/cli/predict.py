"""`predict`: segment images and slides with a saved model."""

import argparse

from css_wsss.cli.common import Commands, add_command, add_model, add_path, positive
from css_wsss.errors import raise_together


def register(commands: Commands) -> None:
    example = "predict --model runs/luad/model --out results slides/*.svs"
    parser = add_command(commands, "predict", predict, "segment images and slides", example)
    add_path(parser, "inputs", "INPUT", "images, slides, or folders of them", nargs="+")
    add_model(parser)
    add_path(parser, "--out", "DIR", "where results go; several processes may share it", required=True)
    parser.add_argument("--mpp", type=positive, metavar="X", help="the inputs' µm per pixel, instead of their own")
    parser.add_argument("--model-mpp", type=positive, metavar="X", help="the training patches' µm per pixel")
    add_path(parser, "--roi", "GEOJSON", "work only in these regions; for several slides, a folder of STEM.geojson")
    parser.add_argument("--confidence", action="store_true", help="also write a confidence map for each slide")
    parser.add_argument("--views", type=int, choices=(1, 2, 4, 8), help="flips and rotations to average")
    parser.add_argument("--float32", action="store_true", help="on a CPU, do not use the int8 graph for slides")
    parser.add_argument("--compile", action="store_true", help="use torch.compile: slow to start, for long GPU jobs")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:1, ...")


def predict(options: argparse.Namespace) -> None:
    from css_wsss.inference.saved_model import load_model
    from css_wsss.slides.batch import Batch

    segmenter = load_model(options.model, options.device, mpp=options.model_mpp)
    segmenter.views = options.views or segmenter.views
    if options.float32:
        segmenter.int8_graph = None
    if options.compile:
        segmenter.compile()
    failures = Batch(segmenter, options.out, options.mpp, options.roi, options.confidence).predict(options.inputs)
    raise_together(failures, limit=None)
    print(options.out)
