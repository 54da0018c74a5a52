"""`evaluate`: score predicted masks against true ones."""

import argparse
import json

from css_wsss.cli.common import Commands, add_command, add_dataset, add_path, describe_scores


def register(commands: Commands) -> None:
    example = "evaluate --pred masks --truth LUAD-HistoSeg/test/mask --dataset luad --json"
    parser = add_command(commands, "evaluate", evaluate, "score predicted masks against true ones", example)
    add_path(parser, "--pred", "DIR", "predicted masks", required=True)
    add_path(parser, "--truth", "DIR", "true masks, under the same names", required=True)
    add_dataset(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def evaluate(options: argparse.Namespace) -> None:
    from css_wsss.data.spec import load_spec
    from css_wsss.evaluation import evaluate_folders

    scores = evaluate_folders(options.pred, options.truth, load_spec(options.dataset))
    print(json.dumps(scores) if options.json else "\n".join(describe_scores({k: v}) for k, v in scores.items()))
