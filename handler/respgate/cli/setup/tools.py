"""Offers `[tools] web_search` and `[tools] vision`. Each sends data to a second provider."""

import os
from collections.abc import Callable

import tomlkit
from msgspec import Struct

from respgate.catalog.profiles import describe
from respgate.catalog.routing import ECHO
from respgate.cli.doctor.tool_probes import search_service
from respgate.cli.setup.answers import Answers, ask_value, can_ask, confirm, pick
from respgate.cli.tables import progress, tell
from respgate.core.conversation import Json
from respgate.core.errors import GatewayError, invalid
from respgate.settings import Settings
from respgate.settings.tools import OFF, SEARCH_SERVICES, check_service

OWN = "own"


class ToolChoices(Struct):
    table: dict[str, str | None] = {}  # Changes to [tools]. None removes a key.
    values: dict[str, str] = {}  # The search service's variables.
    own_search: bool | None = None  # Whether Codex is to ask for live search. None leaves it.

    def applied_to(self, toml: str | None) -> str | None:
        document = tomlkit.parse(toml or "")
        for key, value in self.table.items():
            if value:
                document.setdefault("tools", tomlkit.table())[key] = value
            else:
                document.get("tools", {}).pop(key, None)
        return tomlkit.dumps(document) if self.table else toml


def choose_tools(
    answers: Answers, settings: Settings, catalog: Json, *, is_live: bool
) -> ToolChoices:
    """`is_live` is whether Codex already asks for live search."""
    choices = ToolChoices()
    search, vision = answers.web_search, answers.vision
    if search is None and can_ask():
        search = _ask_search(settings, catalog, is_live=is_live)
        if search == settings.config.tools.searcher:  # Codex keeps any mode chosen since.
            search = None
    if search:
        choices.own_search = search != OFF
        choices.table["web_search"] = OFF if search == OWN else search
    if search and search in SEARCH_SERVICES:
        choices.values = _service_values(search, settings)
    if vision is None and can_ask() and not settings.config.tools.vision:
        vision = _ask_vision(catalog)
    if vision:
        choices.table["vision"] = None if vision == OFF else vision
    return choices


def _ask_search(settings: Settings, catalog: Json, *, is_live: bool) -> str:
    def searches(name: str) -> bool:
        targets = settings.routes.find(name)[:1]
        models = (describe(t.provider, t.name, settings.config, {}, {}).model for t in targets)
        return any(model.profile.search != "none" for model in models)

    options = {OFF: "Nobody. Codex keeps its own setting."}
    if (searchers := _cheapest_of_each_provider(catalog, searches)) or is_live:
        options[OWN] = "Only the models that have a search of their own."
    options |= dict.fromkeys(searchers, "This model, for those that have none.")
    for name, service in SEARCH_SERVICES.items():
        options[name] = f"{service.title}, for those that have none: {service.required_variable}."
    current = settings.config.tools.searcher or (OWN if is_live else OFF)
    options.setdefault(current, "As now.")
    return pick("Who should search the web? Queries go to that provider.", options, current)


def _ask_vision(catalog: Json) -> str | None:
    blind = [e["slug"] for e in catalog["models"] if "image" not in e.get("input_modalities", ())]
    seers = _cheapest_of_each_provider(catalog, lambda name: name not in blind)
    if not (seers and set(blind) - {ECHO}):
        return None
    question = "Some of your models cannot see. Who should describe images for them?"
    options = {OFF: "Nobody."} | dict.fromkeys(seers, "Images go to this model's provider.")
    return pick(question, options, OFF)


def _service_values(search: str, settings: Settings) -> dict[str, str]:
    """The service's key and address, once it has accepted them."""
    service, known = SEARCH_SERVICES[search], {**os.environ, **settings.values}
    names = (*service.key_variables, *service.url_variables)
    values = {name: known[name].strip() for name in names if known.get(name, "").strip()}
    must_ask = not values.keys() & set(service.key_variables or service.url_variables)
    while True:
        if must_ask:
            name = service.required_variable
            values[name] = ask_value(name, secret=bool(service.key_variables), if_empty="to stop")
            if not values[name]:
                raise invalid(f"{service.title} needs {name}. Set it, or choose another search.")
        try:
            check_service(service, values)
            with progress(f"Trying {service.title}"):
                outcome = search_service(search, values)
        except GatewayError as error:
            tell(f"{search}: {error.message}")
            if not (must_ask := can_ask() and confirm(f"Try {search} again?", default=True)):
                raise invalid(
                    f"{service.title} was not saved. Correct it, or choose another search."
                ) from None
        else:
            tell(f"{search}: {outcome}")
            return values


def _cheapest_of_each_provider(catalog: Json, is_fit: Callable[[str], bool]) -> list[str]:
    fit = [entry for entry in catalog["data"] if entry["id"] != ECHO and is_fit(entry["id"])]
    fit.sort(key=lambda entry: (entry["price"] or {}).get("input", float("inf")))
    cheapest: dict[str, str] = {}
    for entry in fit:
        cheapest.setdefault(entry["owned_by"], entry["id"])
    return list(cheapest.values())
