"""Every example that the manual shows is one that works."""

import re
import shlex
import shutil

import yaml
from manual import PROGRAM, ROOT, SCHEMAS, InFolder, blocks, schema_errors


def as_file(text):
    """A block is a suite, a cluster file, or the keys of one job."""
    keys = yaml.safe_load(text)
    if "jobs" in keys:
        return "suite", text
    if keys.keys() <= SCHEMAS["cluster"]["properties"].keys():
        return "cluster", text
    if not keys.keys() & {"workload", "command", "script"}:
        keys["workload"] = "allreduce"
    return "suite", yaml.safe_dump({"jobs": {"job": keys}})


class Examples(InFolder):
    def test_yaml_loads_and_fits_its_schema(self):
        shutil.copytree(ROOT / "sub_templates", self.folder / "site-templates")
        (self.folder / "train.sub").write_text("srun true\n")
        found = list(blocks("yaml"))
        self.assertGreater(len(found), 8)
        for place, text in found:
            with self.subTest(place):
                kind, file = as_file(text)
                self.assertEqual(schema_errors(kind, file), [])
                loaded = self.load(kind, file)
                self.assertEqual((loaded.returncode, loaded.stderr), (0, ""))

    def test_example_suites_fit_the_schema(self):
        files = list((ROOT / "examples").rglob("*.yaml"))
        self.assertGreater(len(files), 2)
        for file in files:
            self.assertEqual(schema_errors("suite", file.read_text()), [], file)

    def test_cpp_compiles(self):
        found = list(blocks("cpp"))
        self.assertGreater(len(found), 2)
        parts = [text for _, text in found if "#include" not in text]
        # One unit for all that are not whole files, since the headers take most of the time.
        together = "#include <hpclaunch/hpclaunch.hpp>\n#include <iostream>\n" + "".join(
            f"void example_{i}() {{\n{text}}}\n" for i, text in enumerate(parts)
        )
        for source in [together, *(text for _, text in found if text not in parts)]:
            compiler = f"c++ -std=c++20 -fsyntax-only -I{shlex.quote(str(ROOT))}/include -x c++ -"
            compiled = self.run_here(*shlex.split(compiler), input=source)
            self.assertEqual(compiled.returncode, 0, compiled.stderr)

    def test_command_lines_use_flags_that_exist(self):
        lines = [
            line
            for _, text in blocks("sh")
            for line in text.replace("\\\n", "").splitlines()
            if line.startswith("hpclaunch ")
        ]
        self.assertGreater(len(lines), 10)
        for line in lines:
            words = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
            parsed = self.run_here(PROGRAM, words[1], "--help", *words[2:])
            self.assertEqual(parsed.returncode, 0, line + "\n" + parsed.stderr)
