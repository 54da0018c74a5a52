"""`export`: a saved model as ONNX."""

import argparse

from css_wsss.cli.common import Commands, add_command, add_model, add_path


def register(commands: Commands) -> None:
    example = "export --model runs/luad/model --out luad.onnx"
    parser = add_command(commands, "export", export, "write a saved model as ONNX", example)
    add_model(parser)
    add_path(parser, "--out", "FILE", "the .onnx file to write", required=True)


def export(options: argparse.Namespace) -> None:
    from css_wsss.inference.onnx_export import export_onnx
    from css_wsss.inference.saved_model import load_model
    from css_wsss.progress import say

    difference = export_onnx(load_model(options.model, "cpu"), options.out)
    say(f"On generated tissue, ONNX Runtime's probabilities are within {difference:.1e} of PyTorch's.")
    print(options.out)
