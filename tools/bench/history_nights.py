"""Copies one real run back in time, a night apart, for history.sh.

Usage: history_nights.py RUN RUN_DIR NIGHTS
"""

import json
import shutil
import sys
from pathlib import Path

DAY_MS = 86_400_000
# Older nights share their jobs' files and begin with a summary, to spare the disk and the wait.
WHOLE_NIGHTS = 365


def add_night(real: Path, run_dir: Path, age: int) -> None:
    night = run_dir / f"night-{age}"
    if night.exists():
        return
    (night / "tmp").mkdir(parents=True)
    plan = json.loads((real / "plan.json").read_text())
    created_ms = plan["created_ms"] - age * DAY_MS
    own = {"run": night.name, "token": f"{age:016x}", "created_ms": created_ms}
    plan.update(own)
    if age > WHOLE_NIGHTS:
        oldest = run_dir / f"night-{WHOLE_NIGHTS}"
        (night / "jobs").symlink_to(oldest.resolve() / "jobs")
        (night / "plan.json").hardlink_to(oldest / "plan.json")
        head, rest = (oldest / "summary").read_text().split("\n", 1)
        fields = json.loads(head.removeprefix("run ")) | own
        (night / "summary").write_text(f"run {json.dumps(fields)}\n{rest}")
        return
    # As a track stands after some months.
    for track in plan["tracks"]:
        figures = [1 + i / 7919 for i in range(60)]
        track.update(basis=figures[:20], recent=figures, through_ms=created_ms - DAY_MS)
    (night / "plan.json").write_text(json.dumps(plan, indent=2))
    for outcome in real.glob("jobs/*/*/outcome.json"):
        copy = night / outcome.relative_to(real)
        copy.parent.mkdir(parents=True)
        shutil.copyfile(outcome, copy)


def main() -> None:
    real, run_dir, nights = sys.argv[1:]
    for age in range(1, int(nights) + 1):
        add_night(Path(real), Path(run_dir), age)


if __name__ == "__main__":
    main()
