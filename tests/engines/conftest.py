"""Real Ollama and llama.cpp on loopback, serving the tiny model that .ci/tools-engines installs."""

import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import pytest

from tests.harness import machine
from tests.harness.ports import free_ports

TOOLS = machine.ROOT / ".tools"


@contextmanager
def running(program, arguments, health, folder, **env):
    assert (TOOLS / "smol.gguf").exists(), "Run .ci/tools-engines first."
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [TOOLS / "bin" / program, *arguments],
            env=machine.clean_environment(HOME=str(folder), **env),
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 60
        while True:
            with suppress(httpx2.TransportError):
                if httpx2.get(health).is_success:
                    break
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def llamacpp(tmp_path_factory):
    """Its window is half of the trained 8,192 tokens, so that the two cannot be confused."""
    url = f"http://127.0.0.1:{(port := free_ports(1)[0])}"
    arguments = [
        *("--model", TOOLS / "smol.gguf", "--alias", "smol", "--chat-template", "chatml"),
        *("--jinja", "--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096"),
        # Threads that wait for each other crawl on a busy machine.
        *("--parallel", "1", "--threads", "1", "--temp", "0"),
        # Codex sets no limit and fails a reply that hits one, so a reply is one sentence.
        *("--predict", "64", "--reverse-prompt", "."),
    ]
    with running("llama-server", arguments, f"{url}/health", tmp_path_factory.mktemp("llamacpp")):
        yield url


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Left to itself, it would cut every prompt to 512 tokens."""
    host = f"127.0.0.1:{free_ports(1)[0]}"
    env = {
        "OLLAMA_HOST": host,
        "OLLAMA_MODELS": str(TOOLS / "ollama-models"),
        "OLLAMA_CONTEXT_LENGTH": "512",
        "OLLAMA_NO_CLOUD": "1",
    }
    with running("ollama", ["serve"], f"http://{host}", tmp_path_factory.mktemp("ollama"), **env):
        yield f"http://{host}"
