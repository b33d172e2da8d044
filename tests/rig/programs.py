"""Finding programs, running our own, and waiting on conditions."""

import os
import shutil
import subprocess
import time

import pytest

from forewarn.demo.children import forewarn as command_line


def find(program):
    """Its path; a test that needs an absent program is skipped. $MOSQUITTO and the like win."""
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    return os.environ.get(program.upper()) or shutil.which(program, path=search) or _skip(program)


def _skip(program):
    pytest.skip(f"{program} is not installed")


def command(*arguments):
    return [str(part) for part in command_line(*arguments)]


def forewarn(*arguments, status=0, timeout=600, **options):
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=timeout, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def until(condition, what="the condition", timeout=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out on {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


class Server:
    """A process that can be stopped and started again. Its output goes to `log_path`."""

    process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def launch(self, arguments, **options):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, arguments)), stdout=log, stderr=log, **options
            )

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def until(self, condition, timeout=60):
        def holds():
            assert self.process.poll() is None, f"it has exited:\n{self.log}"
            return condition()

        return until(holds, lambda: f"a condition; the log says:\n{self.log[-3000:]}", timeout)

    @property
    def log(self):
        return self.log_path.read_text()
