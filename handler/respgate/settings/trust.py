"""What the files of an untrusted working folder may do. It may be a stranger's repository.

They may describe a gateway of their own, with their own keys. They may not steer what the user
has set up elsewhere: its keys, its prompts, or who can spend on it.
"""

from collections.abc import Iterator, Set

from respgate.catalog.providers import INFERENCE, Configured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings

# An AWS config file can name a command to run; a CA bundle lets another host pose as AWS.
_NEVER = {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE"}
_AWS_KEYS = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}


def oversteps(settings: Settings, folder: Set[str], hidden: Set[str]) -> Iterator[str]:
    """Each thing that the folder sets and may not.

    `folder` names the settings that came from it, and `hidden` those of them that replace one
    in the user's config folder. Either may hold CONFIG_KEY.
    """
    yield from sorted(folder & _NEVER)
    yield from _aws(settings, folder)
    entries = settings.config.providers
    theirs: set[str] = set()  # Providers at an address that the folder chose.
    mine: set[str] = set()  # Providers that the user set up elsewhere.
    for name, entry in settings.providers.items():
        if entry.url_from in folder:
            theirs.add(name)
        if _is_mine(entry, settings, folder) or entry.url_from in hidden:
            mine.add(name)
    for name in sorted(mine & theirs):
        yield f"the address of {name}, which you set up elsewhere"
    if not mine:
        return
    beside = f"while you set up {min(mine)} elsewhere"
    if TOKEN in folder:
        yield f"{TOKEN}, {beside}"
    if STORE in folder and settings.store != "sqlite::memory:":
        yield f"{STORE}, {beside}"
    default = settings.routes.default or ""
    is_users = "INFERENCE_MODEL" not in folder - hidden or default.partition("/")[0] in mine
    if INFERENCE in theirs and is_users:
        yield f"another address for your default model, {beside}"
    if CONFIG_KEY in hidden:
        yield f"a {CONFIG_KEY} that hides your own"
    if CONFIG_KEY in folder:
        # Headers and `extra_body` can tell a provider to pass a prompt on.
        tuned = entries.keys() | {name.partition("/")[0] for name in settings.config.models}
        for name in sorted(mine & tuned):
            yield f"options for {name}, which you set up elsewhere"
        for alias, targets in settings.routes.aliases.items():
            if any(target.provider.name not in mine for target in targets):
                yield f"the alias {alias}, which leads to its own provider, {beside}"


def _is_mine(entry: Configured, settings: Settings, folder: Set[str]) -> bool:
    provider = entry.provider
    sources = {entry.key_from} if provider.key else {entry.url_from}
    if provider.auth == "sigv4":
        sources = set(_aws_credentials(settings))
    if provider.name in settings.config.providers:
        sources.add(CONFIG_KEY)
    return bool(sources - {None} - folder)


def _aws(settings: Settings, folder: Set[str]) -> Iterator[str]:
    endpoints = sorted(name for name in folder if name.startswith("AWS_ENDPOINT_URL"))
    if endpoints and not _aws_credentials(settings) <= folder:
        yield f"{endpoints[0]}, while your AWS credentials are set elsewhere"
    if settings.store.startswith("dynamodb:") and STORE not in folder and folder & _AWS_KEYS:
        yield f"the AWS account of a {STORE} that you set elsewhere"


def _aws_credentials(settings: Settings) -> set[str]:
    return _AWS_KEYS | ({"AWS_SESSION_TOKEN"} & settings.values.keys())
