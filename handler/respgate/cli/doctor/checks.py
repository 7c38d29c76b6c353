"""The order of `respgate doctor`'s checks, and how their results are shown."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from respgate.catalog.routing import ECHO
from respgate.cli import local, remote
from respgate.cli.client import Client
from respgate.cli.codex import installation as codex
from respgate.cli.codex import plan
from respgate.cli.codex.profiles import LOCAL_PROFILE
from respgate.cli.doctor import lambda_probes, probes
from respgate.cli.doctor.provider_probes import Caution, try_providers
from respgate.cli.secret_stores import StackSecrets
from respgate.cli.stack import find_stack
from respgate.cli.tables import plain, progress
from respgate.cli.trust import ask_or_isolate
from respgate.core.errors import GatewayError, misconfigured
from respgate.settings import CONFIG_KEY, files, trust

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


class Checks:
    """Runs the checks. One that fails skips only those that depend on it."""

    def __init__(self, live: Sequence[str]) -> None:
        self.failed = False
        self._live = live

    def run_on_this_machine(self) -> None:
        settings = None
        with self._check("Settings") as found:
            ask_or_isolate()
            settings = local.private_settings(self._live).current
            written = files.gather(os.environ, Path.cwd())
            sources = written.paths if written.isolated else ["the environment", *written.paths]
            found.append(f"From {', '.join(sources)}.")
            if "OLLAMA_HOST" in settings.values.keys() - written.values.keys():
                found.append("Ollama is running. For `respgate serve`, set OLLAMA_HOST=127.0.0.1.")
        with self._check("Folder"):
            has_files = any(Path(name).is_file() for name in (files.ENV_FILE, CONFIG_KEY))
            if has_files and trust.answer(files.config_folder(os.environ), Path.cwd()) is False:
                raise Caution(f"Its files are ignored, as you chose. {trust.ADVICE}")
        if settings:
            if settings.providers or not _has_plan():
                self._keys(try_providers(settings, local.key_fix), local.NO_PROVIDER)
            else:
                self._show("note", "Providers", "Only your ChatGPT plan, which only Codex can try.")
            with self._check("Gateway"), local.private_gateway(settings) as client:
                self._gateway(client)
        else:
            self._codex(None)
        with self._check("Default") as found:
            found += probes.default_gateway()

    def run_on_stack(self, name: str | None, region: str | None) -> None:
        with self._check("Stack"):
            store = StackSecrets(find_stack(name, region))
            values = store.read()
            self._show("ok", "Stack", f"Found {store}.")
            where = f"--stack {store.stack.name}" + (f" --region {region}" if region else "")
            settings = None
            with self._check("Settings") as found:
                settings = store.settings(values)
                found.append("The secret is valid.")
            if settings:
                outcomes = try_providers(
                    settings,
                    lambda key: f"Correct it with `respgate secrets set {where} {key}`.",
                    on_stack=True,
                )
                self._keys(outcomes, f"None is set up. Run `respgate secrets import {where}`.")
            with self._check("Parameters"):
                lambda_probes.check_parameters()
            with self._check("Concurrency") as found:
                found.append(lambda_probes.concurrency(store.stack))
            self._remote(Client(store.stack.base_url, store.token()), where)

    def run_on_url(self, url: str) -> None:
        with self._check("Gateway"):
            client = remote.open_client(url, None, None)
            self._remote(client, f"--url {client.url}")

    def _remote(self, client: Client, where: str) -> None:
        with contextlib.closing(client):
            self._gateway(client)
            with self._check("Profile") as found:
                found.append(probes.profile(client, where))

    def _keys(self, outcomes: dict[str, str | Exception], if_none: str) -> None:
        with self._check("Providers"):
            if not outcomes:
                raise misconfigured(if_none)
        for name, outcome in outcomes.items():
            with self._check(name) as found:
                if isinstance(outcome, Exception):
                    raise outcome
                found.append(outcome)

    def _gateway(self, client: Client) -> None:
        catalog = None
        with self._check("Catalog") as found, progress("Asking for the catalog"):
            catalog = client.catalog()
            found.append(probes.catalog(catalog))
        if catalog:
            if on_lambda := client.on_lambda():
                with self._check("Package") as found:
                    found.append(lambda_probes.package(on_lambda))
            if any(entry["id"] == ECHO for entry in catalog["data"]):
                with self._check("Streaming") as found, progress("Streaming from echo"):
                    found.append(probes.streaming(client, on_lambda))
                with self._check("Store") as found, progress("Storing a response"):
                    found.append(probes.store(client))
            else:
                untried = "Not checked, nor the store, since this key may not use echo."
                self._show("note", "Streaming", untried)
            for model in self._live:
                with self._check("Live") as found, progress(f"Waiting for {model}"):
                    found.append(probes.round_trip(client, model))
            self._tools(client, catalog.get("tools") or {})
        self._codex(catalog)

    def _tools(self, client: Client, tools: dict[str, str | None]) -> None:
        if not (self._live and any(tools.values())):
            return
        from respgate.cli.doctor import tool_probes  # It loads the whole gateway.

        for subject, name, probe in (
            ("Search", tools.get("web_search"), tool_probes.web_search),
            ("Vision", tools.get("vision"), tool_probes.vision),
        ):
            if name:
                with self._check(subject) as found, progress(f"Waiting for {name}"):
                    found.append(probe(client, self._live[0]))

    def _codex(self, catalog: dict[str, object] | None) -> None:
        with self._check("Codex") as found, progress("Running Codex"):
            found.append(probes.installed_codex(catalog))

    @contextlib.contextmanager
    def _check(self, subject: str) -> Iterator[list[str]]:
        found: list[str] = []
        try:
            yield found
        except Caution as caution:
            self._show("note", subject, str(caution))
        except GatewayError as error:
            self.failed = True
            self._show("FAIL", subject, error.message)
        else:
            for line in found:
                self._show("ok", subject, line)

    @staticmethod
    def _show(result: str, subject: str, text: str) -> None:
        click.echo(click.style(f"{result:5}", _COLOURS[result]) + plain(f"{subject:11} {text}"))


def _has_plan() -> bool:
    with contextlib.suppress(GatewayError):  # The check of Codex reports a damaged file.
        return plan.is_turned_on([codex.read_profile(LOCAL_PROFILE), codex.user_config()])
    return False
