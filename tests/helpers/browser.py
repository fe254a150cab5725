"""Debian's headless Chromium on local files, driven through its DevTools protocol over pipes."""

import contextlib
import itertools
import json
import subprocess

# Its sandbox cannot start for root or in a container. No host name resolves.
COMMAND = """exec chromium-headless-shell --remote-debugging-pipe --no-sandbox --disable-gpu \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1"""


class Browser:
    def __init__(self, process):
        self._process, self._ids, self._unread = process, itertools.count(), b""
        self._session, self.events = {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "chromium-headless-shell has ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, theme, width=1280):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        assert "errorText" not in self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired") or self.ask("location.href") != path.as_uri():
            self._receive()

    def ask(self, expression):
        """The value of JavaScript, which the page's own policy does not restrict."""
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def box(self, element):
        """Scrolls to it."""
        self.ask(f"({element}).scrollIntoView({{block: 'center'}})")
        return self.ask(f"({element}).getBoundingClientRect().toJSON()")

    def click(self, element):
        box = self.box(element)
        point = {"x": box["x"] + 5, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)


@contextlib.contextmanager
def started(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", COMMAND, folder], **pipes) as process:
        yield Browser(process)  # it ends when its pipe is closed
