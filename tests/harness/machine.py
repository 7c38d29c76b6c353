"""The little that tests take from the machine that runs them."""

import atexit
import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
# Only for tests that install packages. It may hold real keys: never give it to the product.
ENVIRON = dict(os.environ)


def clean_environment(**more):
    return {
        "PATH": os.pathsep.join([str(BIN), ENVIRON.get("PATH", os.defpath)]),
        "HOME": _home(),
        "LANG": "C.UTF-8",
        "AWS_EC2_METADATA_DISABLED": "true",
        "SAM_CLI_TELEMETRY": "0",
        **{name: value for name, value in ENVIRON.items() if name.startswith("RESPGATE_TEST_")},
        **more,
    }


def scratch_folder():
    """Outside the system's temporary folder, where Codex will not make its helper programs."""
    (ROOT / ".scratch").mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(dir=ROOT / ".scratch", ignore_cleanup_errors=True)


@functools.cache
def _home():
    home = tempfile.mkdtemp(prefix="respgate-home-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    return home
