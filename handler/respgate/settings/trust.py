"""What the files of an untrusted working folder may do. It may be a stranger's repository.

They may describe a gateway of their own, with their own keys. They may not send elsewhere the
keys or the prompts of what the user has set up, nor open the user's providers to anyone.
"""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from respgate.catalog.providers import INFERENCE, Configured
from respgate.catalog.routing import Routes
from respgate.catalog.shipped import presets
from respgate.core.errors import misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings

# An AWS config file can name a command to run; a CA bundle lets another host pose as AWS.
_AWS_FILES = {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE"}
_AWS_KEYS = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}


class Folder(Struct, frozen=True):
    path: Path
    settings: Settings
    names: set[str]  # The settings that came from it. CONFIG_KEY stands for its TOML file.
    hiding: set[str]  # Those of them that replace one in the user's config folder.
    shared: set[str]  # Variables that it sets to the value in use, wherever that came from.
    links: set[str]  # Its files that are symbolic links.

    def _oversteps(self) -> Iterator[str]:
        """Each thing that it sets and may not."""
        # A link could pass off one of the user's own files, keys included, as the folder's.
        yield from (f"{name} as a link" for name in sorted(self.links))
        yield from self._aws()
        mine, theirs = self._mine(), self._theirs()
        for name in sorted(mine & theirs):
            yield f"the address of {name}, which you set up elsewhere"
        if not mine or self._stands_alone():
            return
        if INFERENCE in theirs:
            default = self.settings.routes.default or ""
            if "INFERENCE_MODEL" not in self.names - self.hiding:
                yield f"another address for your default model, {_beside(mine)}"
            address = self.settings.providers[INFERENCE].provider.base_url
            is_usual = address == presets()["openrouter"].base_url  # As if it were not set.
            if (name := default.partition("/")[0]) in mine and not is_usual:
                yield f"another address for {default} than your provider {name}"
        if CONFIG_KEY in self.names:
            yield from self._toml(mine)

    def confined(self) -> Settings:
        """The settings, less what it could misuse. Raises if it oversteps."""
        for fault in self._oversteps():
            raise misconfigured(distrust(self.path, fault))
        settings, unused = self.settings, self._aws_redirections()  # Another program's.
        if (lock := self._lock()) and (mine := self._mine()):
            unused |= {"RESPGATE_BEDROCK"} if "bedrock" in mine else set()
            unused |= {settings.providers[name].key_from or "" for name in mine}
            notice = f"Left off: {', '.join(sorted(mine))}. {distrust(self.path, lock)}"
            settings = replace(_without(settings, mine), left_off=notice)
        return replace(
            settings, values={n: v for n, v in settings.values.items() if n not in unused}
        )

    def _aws_redirections(self) -> set[str]:
        """Its settings that could misuse the user's AWS credentials."""
        endpoints = {name for name in self.names if name.startswith("AWS_ENDPOINT_URL")}
        has_its_own = self._aws_credentials() <= self.names
        return (self.names & _AWS_FILES) | (set() if has_its_own else endpoints)

    def _lock(self) -> str | None:
        """Its setting that decides who may use the gateway. A store holds keys, and prompts."""
        if TOKEN in self.names:
            return TOKEN
        return STORE if STORE in self.names and self.settings.store != "sqlite::memory:" else None

    def _stands_alone(self) -> bool:
        """With its own token, it gets no prompt from a client of the user's usual gateway."""
        return TOKEN in self.names

    def _theirs(self) -> set[str]:
        """The providers at an address that the folder chose."""
        return {n for n, entry in self.settings.providers.items() if entry.url_from in self.names}

    def _mine(self) -> set[str]:
        """The providers that the user set up elsewhere."""
        return {name for name, entry in self.settings.providers.items() if self._is_mine(entry)}

    def _is_mine(self, entry: Configured) -> bool:
        provider = entry.provider
        sources = {entry.key_from} if provider.key else {entry.url_from}
        if entry.url_from == presets()[provider.dialect].switch:  # It was on without that key.
            sources.add(entry.url_from)
        if provider.auth == "sigv4":
            sources = set(self._aws_credentials())
        if provider.name in self.settings.config.providers:
            sources.add(CONFIG_KEY)
        if self._stands_alone() or (self._lock() and entry.key_from in self.shared):
            sources -= self.shared - {CONFIG_KEY}  # Its author has these already.
        replaced = {entry.key_from, entry.url_from} & self.hiding and not self._stands_alone()
        return bool(sources - {None} - self.names or replaced)

    def _toml(self, mine: set[str]) -> Iterator[str]:
        if CONFIG_KEY in self.hiding:
            yield f"a {CONFIG_KEY} that hides your own"
        config = self.settings.config
        # Headers and `extra_body` can tell a provider to pass a prompt on.
        tuned = config.providers.keys() | {name.partition("/")[0] for name in config.models}
        for name in sorted(mine & tuned):
            yield f"options for {name}, which you set up elsewhere"
        for alias, targets in self.settings.routes.aliases.items():
            if any(target.provider.name not in mine for target in targets):
                yield f"the alias {alias}, which leads to its own provider, {_beside(mine)}"

    def _aws(self) -> Iterator[str]:
        if not self._uses_aws():
            return
        yield from sorted(self._aws_redirections())
        if self._on_dynamodb() and STORE not in self.names and self.names & _AWS_KEYS:
            yield f"the AWS account of a {STORE} that you set elsewhere"

    def _uses_aws(self) -> bool:
        providers = self.settings.routes.providers.values()
        signs = any(p.dialect == "bedrock" or p.auth == "sigv4" for p in providers)
        return signs or self._on_dynamodb()

    def _on_dynamodb(self) -> bool:
        return self.settings.store.startswith("dynamodb:")

    def _aws_credentials(self) -> set[str]:
        return _AWS_KEYS | ({"AWS_SESSION_TOKEN"} & self.settings.values.keys())


def distrust(folder: Path, what: str) -> str:
    return f"The folder {folder} sets {what}. If it is yours, run `respgate trust` in it."


def _without(settings: Settings, names: set[str]) -> Settings:
    """Leaves out these providers, and each alias or default model that leads to one."""

    def stays(model: str) -> bool:
        return all(target.provider.name not in names for target in settings.routes.find(model))

    kept = {name: entry for name, entry in settings.providers.items() if name not in names}
    aliases = {name: to for name, to in settings.config.aliases.items() if stays(name)}
    config, default = replace(settings.config, aliases=aliases), settings.routes.default
    active = {name: entry.provider for name, entry in kept.items()}
    routes = Routes(active, config, default if default and stays(default) else None)
    return replace(settings, config=config, providers=kept, routes=routes)


def _beside(mine: set[str]) -> str:
    return f"while you set up {min(mine)} elsewhere"
