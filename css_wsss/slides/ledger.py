"""Which input owns which name in an output folder, and what is finished. Processes share it through locks."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock

from css_wsss.data.spec import fold
from css_wsss.files import atomic, read_json, try_lock, write_csv

FORMAT = 1


class Ledger:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out / ".css-wsss"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.folder / "ledger.lock")

    def _file(self, name: str, suffix: str = ".json") -> Path:
        # Folded, because some file systems do not tell A.png from a.png.
        return self.folder / (hashlib.sha256(fold(name).encode(errors="replace")).hexdigest()[:24] + suffix)

    def entry(self, name: str) -> dict[str, Any]:
        return read_json(self._file(name)) if self._file(name).exists() else {}

    def record(self, name: str, source: Path, **facts: Any) -> None:
        with atomic(self._file(name), sync=False) as partial:
            partial.write_text(json.dumps({"format": FORMAT, "name": name, "input": str(source.resolve()), **facts}))

    def claim(self, sources: Sequence[Path], suffixes: Sequence[str]) -> list[str]:
        """A name for each source: its stem, unless another input or somebody's file has that."""
        with self._lock:
            return [self._claim(source, suffixes) for source in sources]

    def _claim(self, source: Path, suffixes: Sequence[str]) -> str:
        identity = str(source.resolve())
        unique = f"{source.stem}-{hashlib.sha256(identity.encode(errors='replace')).hexdigest()[:8]}"
        for name in (source.stem, f"{source.stem}-{source.parent.name}", unique):
            entry = self.entry(name)
            if entry.get("input") == identity:
                return name
            if not entry and not any((self.out / f"{name}{suffix}").exists() for suffix in suffixes):
                break
        self.record(name, source)
        return name

    def turn(self, name: str) -> AbstractContextManager[bool]:
        """Yields whether this process has the name to itself."""
        return try_lock(self._file(name, ".lock"))

    def write_summary(self) -> None:
        with self._lock:
            entries = sorted(map(read_json, self.folder.glob("[!.]*.json")), key=lambda entry: entry["name"])
            rows = [{"slide": e["name"], **e["row"], "input": e["input"]} for e in entries if e.get("row")]
            if rows:
                write_csv(self.out / "summary.csv", rows)
