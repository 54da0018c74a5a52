"""`data check`: every problem of a data folder at once, and what it holds."""

import argparse
import json

from css_wsss.cli.common import Commands, add_command, add_dataset, add_path


def register(commands: Commands) -> None:
    summary = "read a data folder in full and report its problems and classes"
    parser = add_command(commands, "check", check, summary, "data check --data LUAD-HistoSeg --dataset luad")
    add_path(parser, "--data", "DIR", "the data folder", required=True)
    add_dataset(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def check(options: argparse.Namespace) -> None:
    from css_wsss.data.catalogue import survey
    from css_wsss.data.spec import load_spec
    from css_wsss.errors import raise_together

    catalogue = survey(options.data, load_spec(options.dataset))
    classes, labels = catalogue.spec.classes, catalogue.label_matrix()
    counts = {split: len(getattr(catalogue, split)) for split in ("train", "val", "test")}
    together = dict(zip(classes, (labels.T @ labels).tolist(), strict=True))
    if options.json:
        by_class = {name: dict(zip(classes, row, strict=True)) for name, row in together.items()}
        found = {"labels": {name: by_class[name][name] for name in classes}, "co_occurrence": by_class}
        print(json.dumps(counts | found | {"problems": catalogue.problems}))
    else:
        print(", ".join(f"{split}: {count} images" for split, count in counts.items()))
        print("\nTraining patches with both classes (with the class at all, on the diagonal):")
        width = max(7, *map(len, classes))
        for name, row in {"": classes, **together}.items():
            print(f"{name:<{width}}", *(f"{cell:>{width}}" for cell in row))
    raise_together(catalogue.problems, limit=None)
