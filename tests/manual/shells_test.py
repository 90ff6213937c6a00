"""The man page and completion, in the real man, bash and zsh."""

import os
import pty
import select

from manual import PROGRAM, InFolder

COMPLETIONS = {
    "hpclaunch subm": "hpclaunch submit",
    "hpclaunch sandbox d": "hpclaunch sandbox down",
    "hpclaunch submit --fail-f": "hpclaunch submit --fail-fast",
    "hpclaunch submit nig": "hpclaunch submit nightly.yaml",
    "hpclaunch submit --detach nig": "hpclaunch submit --detach nightly.yaml",
    "hpclaunch doctor -c ea": "hpclaunch doctor -c east",
    "hpclaunch doctor --cluster=ea": "hpclaunch doctor --cluster=east",
    "hpclaunch submit --account nig": "hpclaunch submit --account nig",
}


class Shells(InFolder):
    def test_the_man_page_has_every_flag(self):
        page = self.run_here(PROGRAM, "manual").stdout
        shown = self.run_here("groff", "-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=200n", input=page)
        self.assertEqual(shown.stderr, "")
        for command in self.commands():
            section = shown.stdout.split(f"\n   {command}\n")[1].split("Examples:")[0]
            self.assertEqual([flag for flag in self.flags_of(command) if flag not in section], [])

    def type_into(self, shell, setup):
        """What each line of COMPLETIONS becomes after a tab."""
        (self.folder / "hpclaunch/clusters").mkdir(parents=True)
        (self.folder / "hpclaunch/clusters/east.yaml").touch()
        (self.folder / "nightly.yaml").touch()
        (self.folder / "_hpclaunch").write_text(
            self.run_here(PROGRAM, "completion", shell[0]).stdout
        )
        pid, terminal = pty.fork()
        if pid == 0:
            os.chdir(self.folder)
            home = {"HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder)}
            os.execvpe(shell[0], shell, {"PATH": os.environ["PATH"], "TERM": "vt100", **home})
        self.addCleanup(os.close, terminal)

        def enter(line):
            os.write(terminal, f"{line}\n".encode())
            seen = b""
            while b"ready=1" not in seen:
                self.assertTrue(select.select([terminal], [], [], 120)[0], seen)
                seen += os.read(terminal, 4096)

        enter(setup + '; hpclaunch() { echo "hpclaunch $*" >>typed; }; PS1="ready=$((1)) "')
        for line in COMPLETIONS:
            os.write(terminal, f"{line}\t\n".encode())
        os.write(terminal, b"exit\n")
        try:
            while select.select([terminal], [], [], 120)[0] and os.read(terminal, 4096):
                pass
        except OSError:
            os.waitpid(pid, 0)
        return (self.folder / "typed").read_text().splitlines()

    def test_bash_completes(self):
        typed = self.type_into(["bash", "--norc"], "source _hpclaunch")
        self.assertEqual(typed, list(COMPLETIONS.values()))

    def test_zsh_completes(self):
        setup = "fpath=($PWD $fpath); autoload -U compinit; compinit -u"
        self.assertEqual(self.type_into(["zsh", "-f"], setup), list(COMPLETIONS.values()))
