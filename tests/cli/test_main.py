"""What holds for every command; `serve`; `trust`."""

import re
import signal
import socket
import sys

import click
import httpx2
import pytest

from respgate.cli.main import COMMANDS, main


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


def test_serve_with_no_settings_serves_echo_and_names_the_next_step(user):
    child = user.start("serve", "--port", "0")
    try:
        url = child.stderr.readline().split()[-1]
        token = (user.config / "token").read_text().strip()
        reply = httpx2.post(
            f"{url}/responses",
            json={"model": "echo", "input": "Hi"},
            headers={"authorization": f"Bearer {token}"},
            timeout=30,
        )
    finally:
        child.send_signal(signal.SIGINT)
        said = child.stderr.read()
        child.communicate(timeout=15)
    assert reply.json()["output"][0]["content"][0]["text"] == "Hi"
    assert str(user.config / "token") in said
    assert "Next: Save a provider's key" in said
    assert token not in said
    assert child.returncode == 0


def test_serve_names_a_port_that_is_taken(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in user.fails("serve", "--port", str(taken.getsockname()[1]))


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
