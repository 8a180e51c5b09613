"""A real terminal: a private tmux server with one window."""

import os
import shlex
import shutil
import subprocess

import pytest

from tools.lab import wait_until


class Terminal:
    def __init__(self, host, *argv, columns=80, lines=24, **env):
        if not shutil.which("tmux"):
            pytest.skip("needs tmux")
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(host.dir / "tmux.sock")]
        settings = [f"{key}={value}" for key, value in {"LC_ALL": "C.UTF-8", **env}.items()]
        command = shlex.join(host.command("env", "-u", "NO_COLOR", *settings, *argv))
        self._run("new-session", "-d", "-x", str(columns), "-y", str(lines), command)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("kill-server", check=False)

    def _run(self, *words, check=True):
        env = os.environ | {"SHELL": "/bin/sh"}
        return subprocess.run([*self._tmux, *words], capture_output=True, env=env, check=check)

    @property
    def is_open(self):
        return self._run("has-session", check=False).returncode == 0

    def screen(self, *, styles=False):
        return self._run("capture-pane", "-p", *["-e"] * styles).stdout.decode()

    def wait_for(self, condition):
        """`condition` is a text to appear, or a function of the screen. Returns the screen."""
        holds = condition if callable(condition) else lambda screen: condition in screen
        try:
            return wait_until(lambda: holds(screen := self.screen()) and screen, str(condition))
        finally:
            print(self.screen().rstrip())

    def press(self, *keys):
        self._run("send-keys", *keys)

    def resize(self, columns, lines):
        self._run("resize-window", "-x", str(columns), "-y", str(lines))
