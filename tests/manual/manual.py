"""The manual's pages, the schemas and the built program, for the tests beside this file."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import jsonschema
import yaml

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAM = os.environ["PROGRAM"]
SCHEMAS = {
    kind: json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    for kind in ("suite", "cluster")
}


def blocks(language):
    """The place and the text of each fenced block in that language."""
    for page in PAGES:
        text = page.read_text()
        for found in re.finditer(rf"^```{language}\n(.*?)^```", text, re.S | re.M):
            yield f"{page.name}:{len(text[: found.start()].splitlines()) + 1}", found[1]


def schema_errors(kind, text):
    validator = jsonschema.Draft7Validator(SCHEMAS[kind])
    return [error.message for error in validator.iter_errors(yaml.safe_load(text))]


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_here(self, *words, **options):
        return subprocess.run(words, cwd=self.folder, capture_output=True, text=True, **options)

    def load(self, kind, text):
        """Has the program read the text as a file of that kind."""
        (self.folder / "file.yaml").write_text(text)
        if kind == "suite":
            return self.run_here(PROGRAM, "render", "file.yaml")
        return self.run_here(PROGRAM, "render", "--cluster", "file.yaml", "--", "true")

    def commands(self):
        listing = self.run_here(PROGRAM, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
        return [line.split()[0] for line in listing.splitlines()]

    def flags_of(self, command):
        return re.findall(
            r"^  (?:-\w, )?(--[\w-]+)", self.run_here(PROGRAM, command, "--help").stdout, re.M
        )
