"""Headless Chromium, through the few WebDriver calls that tests need."""

import http.client
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

TAB, ENTER, RIGHT = "\ue004", "\ue007", "\ue014"


class Browser:
    def __init__(self, port):
        self.port, self.session = port, ""

    def call(self, path, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, f"/session{self.session}{path}", json.dumps(body))
        reply = connection.getresponse()
        value = json.load(reply)["value"]
        connection.close()
        assert reply.status == 200, value
        return value

    def value_of(self, expression):
        return self.call("/execute/sync", script=f"return {expression}", args=[])

    def press(self, keys):
        strokes = [{"type": stroke, "value": key} for key in keys for stroke in ("keyDown", "keyUp")]
        self.call("/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])


@contextmanager
def chromium(downloads):
    binary = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (binary and (driver := shutil.which("chromedriver"))):
        pytest.skip("needs Chromium and chromedriver on the PATH")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--disable-dev-shm-usage", "--no-proxy-server", "--remote-debugging-pipe"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = {"binary": binary, "args": flags, "prefs": {"download.default_directory": str(downloads)}}
    with subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            browser = Browser(
                int(next(filter(None, map(re.compile(r"successfully on port (\d+)").search, process.stdout)))[1])
            )
            started = browser.call("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})
            browser.session = f"/{started['sessionId']}"
            try:
                yield browser
            finally:
                browser.call("", "DELETE")
        finally:
            process.terminate()
