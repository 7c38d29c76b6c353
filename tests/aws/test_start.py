"""The exec wrapper, and packages that cannot run."""

import json
import subprocess
import sys
import venv

import httpx2
import pytest

from tests.aws.lambda_stand_in import Function, url_event
from tests.aws.places import HANDLER

ADVICE = "run `sam build`, then `sam deploy`"


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


@pytest.mark.parametrize("env", [{"AWS_SAM_LOCAL": "true"}, {"RESPGATE_INVOKE_MODE": "BUFFERED"}])
def test_the_wrapper_steps_aside_for_buffered_replies(env):
    command = [HANDLER / "stream.sh", sys.executable, "-c", "import sys; print(sys.argv)", "a b"]
    assert subprocess.check_output(command, env=env, text=True) == "['-c', 'a b']\n"


def test_an_unbuilt_package_streams_the_next_step_on_every_request(bare_python):
    with (
        Function(HANDLER, bare_python, {}) as function,
        httpx2.Client(base_url=function.url, timeout=60) as client,
    ):
        plain = client.get("v1/models")
        codex = client.post("responses", json={}, headers={"originator": "codex"})
    assert (plain.status_code, codex.status_code) == (503, 400)
    assert codex.json()["error"]["code"] == "invalid_prompt"
    assert ADVICE in plain.json()["error"]["message"]
    assert ADVICE in codex.json()["error"]["message"]


def test_an_unbuilt_package_gives_the_next_step_when_buffered(bare_python):
    call = f"handler({url_event('GET', '/', {})}, None)"
    script = f"import json; from lambda_function import handler; print(json.dumps({call}))"
    output = subprocess.check_output([bare_python, "-Bc", script], cwd=HANDLER, env={}, text=True)
    response = json.loads(output.splitlines()[-1])
    assert response["statusCode"] == 503
    assert ADVICE in response["body"]


def test_a_failure_at_start_is_reported_to_lambda(tmp_path):
    (tmp_path / "mangum.py").write_text("raise ImportError('broken')")
    with Function(HANDLER, sys.executable, {"PYTHONPATH": str(tmp_path)}) as function:
        assert function.process.wait(30) == 1
        assert function.init_error["errorType"] == "Runtime.ImportError"
