"""What holds for every command; `serve`; `trust`."""

import json
import re
import signal
import socket
import sys

import click
import pytest

from respgate.cli import server
from respgate.cli.main import COMMANDS, main
from respgate.cli.server import Server
from tests.cli.user import write_env

CURL = """\
import sys, urllib.request
_, url, _, header, _, body = sys.argv
request = urllib.request.Request(url, body.encode(), dict([header.split(": ")]))
print(urllib.request.urlopen(request).read().decode())
"""


def every_command(command=main, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from every_command(command.get_command(context, name), (*path, name))


def test_every_command_and_option_has_help(user):
    for path, command in every_command():
        assert command.help.split()[0] in user.run(*path, "--help").stdout
        assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_help_imports_nothing_heavy(user):
    done = user.shell(sys.executable, "-X", "importtime", *user.program, "--help")
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "click" in imported
    assert not imported & {"fastapi", "starlette", "botocore", "boto3", "rich", "httpx2"}
    assert all(name in done.stdout for name in COMMANDS)


def serve_and_try(user):
    """What `serve` prints, and the text that its own curl line gets back."""
    child = user.start("serve", "--port", "0")
    said = ""
    try:
        for line in child.stderr:
            said += line
            if line.startswith("Try: "):
                break
        reply = json.loads(user.shell("sh", "-c", line.removeprefix("Try: ")).stdout)
    finally:
        child.send_signal(signal.SIGINT)
        said += child.stderr.read()
        child.communicate(timeout=60)
    assert child.returncode == 0
    return said, reply["output"][0]["content"][0]["text"]


def test_serve_with_no_settings_serves_echo_and_names_the_next_step(user):
    # As after `make run`: respgate is not on PATH. This curl takes only the options that are shown.
    user.env["PATH"] = str(user.home / "bin")
    (user.home / "bin" / "sh").symlink_to("/bin/sh")
    (user.home / "bin" / "curl").write_text(f"#!{sys.executable}\n{CURL}")
    (user.home / "bin" / "curl").chmod(0o755)

    said, answer = serve_and_try(user)

    assert answer == "Hello"
    assert str(user.config / "token") in said
    assert f"Next: Save a provider's key with `{user.program[0]} secrets set" in said
    assert (user.config / "token").read_text().strip() not in said


def test_a_folders_token_beside_a_stray_key_serves_only_this_machine(user, monkeypatch):
    monkeypatch.setattr(Server, "run", lambda _, listeners: listeners[0].close())
    monkeypatch.setattr(server, "listen", lambda *_: socket.create_server(("127.0.0.1", 0)))
    write_env(user.folder, {"GATEWAY_AUTH_TOKEN": "known-to-all"})
    user.env["OPENAI_API_KEY"] = "stray"

    assert "can spend on your openai account" in user.run("serve").output
    assert "There are no keys" in user.run("keys", "list").output
    for host in ("0.0.0.0", "::", "", "192.0.2.1"):
        assert "respgate trust" in user.fails("serve", "--host", host)
    user.run("trust")
    assert "openai account" not in user.run("serve", "--host", "0.0.0.0").output


def test_serve_names_a_port_that_is_taken(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = user.fails("serve", "--port", str(taken.getsockname()[1]))
    assert "Cannot listen" in said
    assert "--port" in said


def test_trust_is_given_listed_and_taken_back(user):
    user.run("trust")
    user.run("trust", str(user.folder))
    assert user.run("trust", "--list").stdout == f"{user.folder.resolve()}\n"
    user.run("trust", "--remove")
    assert user.run("trust", "--list").stdout == ""
    assert "no folder" in user.run("trust", "missing", code=2).output


@pytest.mark.parametrize("words", [("trust",), ("serve",), ("models",)])
def test_a_config_folder_that_cannot_be_made_is_a_sentence(user, words):
    (user.folder / "file").touch()
    user.env["RESPGATE_HOME"] = str(user.folder / "file")
    assert "cannot be written" in user.fails(*words)
