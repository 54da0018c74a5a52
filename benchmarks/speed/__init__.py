"""Each fast path beside its baseline, in one run: `python -m benchmarks.speed`."""
