import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import masks, modules, prediction, scaling, training
from benchmarks.speed.timing import Bench
from benchmarks.tables import hardware, print_table
from css_wsss.inference.devices import pick_device

RACES = {
    race.__name__: race
    for race in (
        modules.msgr,
        modules.ugm,
        masks.export,
        masks.evaluate,
        prediction.patches,
        prediction.slides,
        training.steps,
        prediction.start_up,
    )
}
SCALINGS = {table.__name__: table for table in (scaling.loader, scaling.folders, scaling.slide_memory)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed", description="Print the tables of docs/performance.md."
    )
    parser.add_argument("--model", type=Path, required=True, help="a run of the lite recipe, such as the demo's")
    parser.add_argument("--slide", type=Path, help="a real slide that records its resolution")
    parser.add_argument("--only", nargs="+", choices=[*RACES, *SCALINGS], default=[*RACES, *SCALINGS])
    options, device = parser.parse_args(), pick_device()
    print(hardware(device))
    with TemporaryDirectory() as scratch:
        bench = Bench(device, Path(scratch), options.model, options.slide, large=device.type == "cuda")
        rows = (row.cells() for name, race in RACES.items() if name in options.only for row in race(bench))
        if RACES.keys() & options.only:
            print_table("Side by side", ["what", "size", "baseline", "css-wsss", "speed-up"], rows)
        for name, table in SCALINGS.items():
            if name in options.only:
                table(bench)


if __name__ == "__main__":
    main()
