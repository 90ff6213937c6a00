"""The reference pages name all there is, and their links lead somewhere."""

import re

from manual import PAGES, PROGRAM, ROOT, SCHEMAS, InFolder


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Pages(InFolder):
    def test_every_key_is_described(self):
        suite = SCHEMAS["suite"]
        for page, keys in (
            ("suite.md", [*suite["properties"], *suite["definitions"]["job"]["properties"]]),
            ("cluster.md", SCHEMAS["cluster"]["properties"]),
        ):
            text = (ROOT / "docs" / page).read_text()
            self.assertEqual([key for key in keys if f"`{key}`" not in text], [], page)

    def test_every_command_and_flag_is_described(self):
        manual = "".join(page.read_text() for page in PAGES)
        self.assertIn("submit", self.commands())
        for command in self.commands():
            self.assertTrue(f"`{command}" in (ROOT / "docs/cli.md").read_text(), command)
            missing = [flag for flag in self.flags_of(command) if flag not in manual]
            self.assertEqual(missing, [], command)

    def test_every_command_has_help_with_an_example(self):
        for command in self.commands():
            shown = self.run_here(PROGRAM, command, "--help")
            self.assertEqual(shown.returncode, 0)
            self.assertIn(f"Examples:\n  hpclaunch {command}", shown.stdout)
        version = (ROOT / "kernels/VERSION").read_text()
        self.assertEqual(self.run_here(PROGRAM, "--version").stdout, f"hpclaunch {version}")

    def test_troubleshooting_quotes_real_messages(self):
        files = [f for d in ("lib", "tools/cli") for f in (ROOT / d).rglob("*") if f.is_file()]
        source = re.sub(r'"\s+"', "", "".join(file.read_text() for file in files))
        rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
        quoted = re.findall("`(.*?)`", " ".join(rows))
        self.assertGreater(len(quoted), 20)
        self.assertEqual([words for words in quoted if words not in source], [])

    def test_the_readme_lists_every_page(self):
        readme = PAGES[0].read_text()
        self.assertEqual([page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme], [])

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))
