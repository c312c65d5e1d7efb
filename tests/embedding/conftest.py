"""These tests build programs outside the checkout, against whichever fastlinreg is installed."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import fastlinreg

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


class Workshop:
    def __init__(self, folder):
        self.folder = folder
        paths = [str(Path(fastlinreg.__file__).parents[1]), sysconfig.get_path("purelib")]
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}

    def take(self, name, source=EXAMPLES):
        return shutil.copy(source / name, self.folder)

    def run(self, *command, **environment):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, *arguments, **environment):
        return self.run(sys.executable, *arguments, **environment)

    def build_and_run(self, source, language="c"):
        setting = sysconfig.get_config_var
        libraries = [f"-L{setting('LIBDIR')}", f"-L{setting('LIBPL')}", f"-lpython{setting('LDVERSION')}"]
        libraries += shlex.split(" ".join(map(setting, ("LIBS", "SYSLIBS", "LINKFORSHARED"))))
        self.run(
            *("cc", "-std=c99") if language == "c" else ("c++", "-std=c++11", "-x", "c++"),
            *(
                "-Wall",
                "-Wextra",
                "-Werror",
                f"-I{fastlinreg.get_include()}",
                "-isystem",
                sysconfig.get_path("include"),
            ),
            *(source, "-o", "program", f"-Wl,-rpath,{setting('LIBDIR')}", "-pthread", *libraries),
        )
        return self.run("./program", PYTHONHOME=sys.base_prefix)


@pytest.fixture
def workshop(tmp_path):
    return Workshop(tmp_path)
