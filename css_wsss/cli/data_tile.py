"""`data tile`: slides and QuPath annotations to a data folder."""

import argparse
import json

from css_wsss.cli.common import Commands, add_command, add_path, positive
from css_wsss.errors import UserError


def register(commands: Commands) -> None:
    summary = "cut slides with QuPath annotations into labelled patches"
    example = "data tile slides --annotations geojson --out data --other Fat Blood"
    parser = add_command(commands, "tile", tile, summary, example)
    add_path(parser, "inputs", "SLIDE", "slides, large images, or folders of them", nargs="+")
    add_path(parser, "--out", "DIR", "the data folder to make", required=True)
    add_path(
        parser,
        "--annotations",
        "PATH",
        "a folder of STEM.geojson, or one slide's file; default: beside each slide",
    )
    parser.add_argument("--mpp", type=positive, metavar="X", help="the slides' µm per pixel, instead of their own")
    parser.add_argument("--patch-mpp", type=positive, metavar="X", help="default: 0.5, or the slides' if coarser")
    parser.add_argument("--patch-size", type=int, default=224, metavar="PX", help="default: 224")
    parser.add_argument("--other", nargs="+", default=[], metavar="CLASS", help="merge these into the class 'other'")
    for split in ("val", "test"):
        help_text = f"slides whose regions are drawn exactly, to become {split} masks"
        parser.add_argument(f"--{split}", nargs="+", default=[], metavar="NAME", help=help_text)
    add_path(parser, "--patients", "CSV", "columns slide and patient; keeps each patient in one split")


def tile(options: argparse.Namespace) -> None:
    if not 32 <= options.patch_size <= 2048:
        raise UserError(f"--patch-size is {options.patch_size}. Give 32 to 2048 pixels.")

    from css_wsss.slides import tiling
    from css_wsss.slides.reader import find_inputs
    from css_wsss.slides.study import read_study

    splits = {"val": options.val, "test": options.test}
    slides = read_study(find_inputs(options.inputs), options.annotations, options.mpp, splits, options.patients)
    sizes = {"mpp": options.mpp, "patch_mpp": options.patch_mpp, "patch_size": options.patch_size}
    print(json.dumps(tiling.tile(slides, options.out, other=options.other, **sizes), ensure_ascii=False))
