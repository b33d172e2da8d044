"""A real Chromium, driven through its DevTools pipe: JSON messages, each ended by a NUL."""

import base64
import json
import os
import select
import subprocess

from tests.rig.programs import find, until

DESK, PHONE = (1366, 860), (375, 740)

_QUIET = "gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"
_PATIENCE_S = 60
# So that a test does not sit out the seconds between a page's updates.
_HURRY = "{ const wait = setTimeout; setTimeout = (then, ms) => wait(then, Math.min(ms, 400)) }"


class Browser:
    def __init__(self, folder):
        self._folder, self._unread, self._sent, self._session = folder, b"", 0, None
        self.complaints = []  # errors in scripts, and breaches of the page's security policy
        self.requests = []

    def __enter__(self):
        options = [f"--disable-{name}" for name in _QUIET] + ["--headless", "--no-first-run"]
        options += ["--no-sandbox"] * (os.geteuid() == 0) + ["--no-proxy-server", "--lang=en-US"]
        options += ["--hide-scrollbars"]
        options += ["--remote-debugging-pipe", f"--user-data-dir={self._folder}"]
        # It reads commands from descriptor 3, and answers on 4.
        redirect = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", redirect, "sh", find("chromium"), *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.call(f"{domain}.enable")
        self.call("Page.addScriptToEvaluateOnNewDocument", source=_HURRY)
        self.call("Emulation.setTimezoneOverride", timezoneId="UTC")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        return self

    def __exit__(self, *_):
        self._process.stdin.close()  # at which it quits
        try:
            self._process.wait(10)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def call(self, method, **params):
        self._sent += 1
        command = {"id": self._sent, "method": method, "params": params}
        command |= {"sessionId": self._session} if self._session else {}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._sent:
            self._note(message.get("method"), message.get("params"))
        assert "error" not in message, message
        return message["result"]

    def open(self, url, size=DESK, dark=False):
        self.call("Page.navigate", url="about:blank")
        self.call("Runtime.evaluate", expression="0")
        self.complaints, self.requests = [], []
        self.emulate(size, dark)
        self.call("Page.navigate", url=url)

    def emulate(self, size, dark=False):
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 1}
        screen |= {"screenWidth": size[0], "screenHeight": size[1]}
        self.call("Emulation.setDeviceMetricsOverride", **screen, mobile=size == PHONE)
        self.call("Emulation.setTouchEmulationEnabled", enabled=size == PHONE)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """Of the elements that can be seen."""
        return self.run(f"{_visible(selector)}.map(node => node.innerText ?? node.textContent)")

    def text(self, selector="body"):
        return "\n".join(self.texts(selector))

    def until(self, condition):
        return until(condition, lambda: f"a page that says:\n{self.text()}\n{self.complaints}")

    def await_text(self, selector, text):
        self.until(lambda: text in self.text(selector))

    def point(self, selector, text=""):
        """Moves the mouse to the middle of the first such element with this text."""
        found = f"{_visible(selector)}.find(node => node.textContent.includes({json.dumps(text)}))"
        script = f"""(node => {{
            node?.scrollIntoView({{block: "nearest"}});
            const box = node?.getClientRects()[0];
            return box && {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
        }})({found})"""
        spot = self.until(lambda: self.run(script))
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **spot)
        return spot

    def click(self, selector, text=""):
        spot = self.point(selector, text)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, **spot, button="left", clickCount=1)

    def type(self, selector, text):
        self.click(selector)
        self.call("Input.insertText", text=text)

    def screenshot(self, path, whole=True):
        page = self.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        options = {"clip": page, "captureBeyondViewport": True} if whole else {}
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot", **options)["data"]))

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE_S)[0], "Chromium hangs"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium has exited"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _note(self, event, facts):
        if event == "Runtime.exceptionThrown":
            self.complaints.append(facts["exceptionDetails"])
        elif event == "Log.entryAdded" and facts["entry"]["level"] == "error":
            self.complaints.append(facts["entry"])
        elif event == "Network.requestWillBeSent":
            self.requests.append(facts["request"]["url"])


def _visible(selector):
    every = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return f"{every}.filter(node => node.checkVisibility())"
