"""The package as users get it."""

import ast
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.cli.user import EXEC, write_env
from tests.harness import machine
from tests.harness.codex import CodingTask

# Libraries that are part of a declared one's own interface.
COMES_WITH = {"botocore": "boto3", "starlette": "fastapi"}


def normal(name):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()


def imported_names():
    for path in (machine.ROOT / "handler" / "respgate").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((machine.ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for names in project["optional-dependencies"].values() for name in names]
    declared = {normal(name) for name in (*project["dependencies"], *extras)}
    # `compression` is in the standard library from Python 3.14, and its backport before that.
    own = {*sys.stdlib_module_names, "respgate", "compression"}
    suppliers = importlib.metadata.packages_distributions() | {"backports": ["backports.zstd"]}
    undeclared = {
        name
        for name in set(imported_names()) - own
        if not declared & {normal(found) for found in suppliers.get(COMES_WITH.get(name, name), ())}
    }
    assert not undeclared


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_main_job(source, user, upstream, tmp_path):
    def run(*command):
        subprocess.run(command, cwd=copy, env=user.env, check=True)

    copy, target = tmp_path / "copy", tmp_path / "installed"
    shutil.copytree(machine.ROOT / "handler", copy / "handler")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(machine.ROOT / name, copy)
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet")
    offline = ("--no-index", "--no-deps", "--no-build-isolation")
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", "dist", ".")
        (package,) = (copy / "dist").iterdir()
    else:
        run("git", "init", "-q")
        run("git", "add", ".")
        run("git", "-c", "user.name=test", "-c", "user.email=test@test.invalid", "commit", "-qm.")
        package = f"git+{copy.as_uri()}"
    run(*pip, "install", *offline, "--target", target, package)
    shutil.rmtree(copy)
    # Without `site`, the libraries are found but the link to the checkout is not.
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    user.env["PYTHONPATH"] = os.pathsep.join([str(target), *libraries])
    user.program = [sys.executable, "-S", str(target / "bin" / "respgate")]
    where = user.shell(sys.executable, "-S", "-c", "import respgate; print(respgate.__path__)")
    assert str(target) in where.stdout
    assert str(machine.ROOT / "handler") not in where.stdout
    provider = upstream("chat")
    write_env(user.config, provider.env)
    user.codex_config('model_reasoning_effort = "high"\n')
    task = CodingTask(user.folder, provider.fake)

    task.check(user.respgate("codex", "-m", provider.model, *EXEC, task.prompt))
