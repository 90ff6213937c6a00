"""Headless Chromium, driven over its debugging pipe.

As a program: browser.py PAGE PNG WIDTH HEIGHT [dark] saves a picture of the top of a page.
"""

import base64
import fcntl
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

BUSES = ("SYSTEM", "SESSION")


class Browser:
    """`problems` collects a page's exceptions, console errors and requests for other files."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = tempfile.TemporaryFile()
        their_input, our_output = os.pipe()
        our_input, their_output = os.pipe()

        def connect() -> None:
            ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (their_input, their_output)]
            for number, end in enumerate(ends, 3):
                os.dup2(end, number)

        self._process = subprocess.Popen(
            [
                "chromium-headless-shell",
                "--remote-debugging-pipe",
                f"--user-data-dir={self._profile.name}",
                # Its sandbox does not start as root or in most containers.
                "--no-sandbox",
                "--disable-gpu",
                "--disable-dev-shm-usage",
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND",
            ],
            env={**os.environ, **{f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in BUSES}},
            stderr=self._log,
            preexec_fn=connect,
            close_fds=False,
        )
        os.close(their_input)
        os.close(their_output)
        self._input, self._output = our_input, our_output
        self._received = b""
        self._calls = 0
        self._session: dict[str, str] = {}
        self._url = ""
        self._loaded = False
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self._call(f"{domain}.enable")

    def close(self) -> None:
        os.close(self._output)
        self._process.wait()
        os.close(self._input)
        self._log.close()
        self._profile.cleanup()

    def open(self, page: Path, width: int = 1200, dark: bool = False, scripts: bool = True) -> None:
        self._call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=800,
            deviceScaleFactor=1,
            mobile=width < 500,
        )
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self._call("Emulation.setEmulatedMedia", features=[scheme])
        self._call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._url = page.resolve().as_uri()
        self._loaded = False
        self._call("Page.navigate", url=self._url)
        while not self._loaded:
            self._receive()

    def run(self, expression: str) -> Any:
        reply = self._call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["exceptionDetails"])
        return reply["result"].get("value")

    def picture(self, width: int, height: int) -> bytes:
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        reply = self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(reply["data"])

    def _call(self, method: str, **params: Any) -> Any:
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        os.write(self._output, json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def _receive(self) -> Any:
        while b"\0" not in self._received:
            if not (piece := os.read(self._input, 1 << 20)):
                self._log.seek(0)
                raise RuntimeError(f"Chromium has exited: {self._log.read().decode()}")
            self._received += piece
        text, self._received = self._received.split(b"\0", 1)
        message = json.loads(text)
        event, params = message.get("method"), message.get("params")
        if event == "Page.loadEventFired":
            self._loaded = True
        elif event in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.problems.append(json.dumps(params))
        elif event == "Network.requestWillBeSent" and params["request"]["url"] != self._url:
            self.problems.append(params["request"]["url"])
        return message


def main() -> None:
    page, png, width, height = sys.argv[1:5]
    browser = Browser()
    try:
        browser.open(Path(page), int(width), dark=sys.argv[5:] == ["dark"])
        whole = browser.run("document.documentElement.scrollHeight")
        Path(png).write_bytes(browser.picture(int(width), min(int(height), whole)))
    finally:
        browser.close()
    sys.exit("\n".join(browser.problems) or None)


if __name__ == "__main__":
    main()
