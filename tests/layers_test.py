"""Holds every #include to the table of layers in docs/architecture.md."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The third-party headers that only some layers may use.
LIBRARIES = {
    "yaml-cpp/": {"suite", "gitlab"},
    "libssh/": {"shell"},
    "pugixml": {"verdict", "report"},
    "boost/": {"cli"},
}


def read_layers():
    """From the lowest layer up: its name, folder, public headers, and the layers it may include."""
    page = (ROOT / "docs/architecture.md").read_text()
    for folder, headers, uses in re.findall(
        r"^\| `((?:lib|tools)/\w+)` \|[^|]*\|([^|]*)\|([^|]*)\|$", page, re.MULTILINE
    ):
        names = [set(re.findall(r"\w+", cell)) for cell in (headers, uses)]
        yield Path(folder).name, ROOT / folder, *names


LAYERS = list(read_layers())
LAYER_OF_HEADER = {header: name for name, _, headers, _ in LAYERS for header in headers}


def includes_of(path):
    return re.findall(r'^#include [<"](.+)[>"]', path.read_text(), re.MULTILINE)


class Layers(unittest.TestCase):
    def test_the_table_has_every_folder_and_public_header(self):
        folders = {path.name for path in (ROOT / "lib").iterdir() if path.is_dir()}
        self.assertEqual({name for name, *_ in LAYERS}, folders | {"cli"})
        headers = {path.stem for path in (ROOT / "include/hpclaunch").iterdir()}
        self.assertEqual(set(LAYER_OF_HEADER), headers)

    def test_a_layer_uses_only_those_before_it_so_there_is_no_cycle(self):
        before = set()
        for name, _, _, uses in LAYERS:
            self.assertLessEqual(uses, before, name)
            before.add(name)

    def test_each_layer_includes_just_what_the_table_says(self):
        names = [name for name, *_ in LAYERS]
        for name, folder, _, uses in LAYERS:
            used, wrong = set(), []
            for path in folder.rglob("*.?pp"):
                for include in includes_of(path):
                    first = include.split("/")[0]
                    if first == "hpclaunch":
                        layer = LAYER_OF_HEADER[Path(include).stem]
                        is_allowed = names.index(layer) <= names.index(name)
                    elif first in names and first != name:
                        used.add(first)
                        is_allowed = first in uses
                    else:
                        is_allowed = all(
                            name in users or not include.startswith(library)
                            for library, users in LIBRARIES.items()
                        )
                    if not is_allowed:
                        wrong.append(f"{path.relative_to(ROOT)} includes {include}")
            with self.subTest(name):
                self.assertEqual(wrong, [])
                self.assertEqual(uses - used, set(), "in the table, but not included")

    def test_a_public_header_includes_none_of_a_higher_layer(self):
        names = [name for name, *_ in LAYERS]
        for header, layer in LAYER_OF_HEADER.items():
            for include in includes_of(ROOT / f"include/hpclaunch/{header}.hpp"):
                if include.startswith("hpclaunch/"):
                    other = LAYER_OF_HEADER[Path(include).stem]
                    self.assertLessEqual(names.index(other), names.index(layer), (header, include))


if __name__ == "__main__":
    unittest.main()
