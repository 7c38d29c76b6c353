"""Settings that follow their files, for a gateway that keeps running."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from respgate.core.errors import GatewayError, misconfigured
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, files, preview, trust

log = logging.getLogger("respgate")

# An editor may empty a file before it writes it, and an empty respgate.toml is valid but has no
# caps. So a change is read only once the files have stayed the same for this long.
_SETTLE_SECONDS = 0.05

Stamp = tuple[int, int, int] | None


class ReloadingSettings:
    """Call it for the current settings. They are the same object until a file changes."""

    def __init__(
        self,
        environ: Mapping[str, str],
        cwd: Path,
        *,
        use_untrusted: bool = True,
        token: str | None = None,
        unfollowed: Sequence[Path] = (),
    ) -> None:
        """A change to a file below `unfollowed` is refused. The rest are as in `files.load`."""
        self._environ, self._cwd, self._token = dict(environ), cwd, token
        self.found = files.gather(environ, cwd, use_untrusted=use_untrusted)  # As last read.
        if not token:  # Makes the token's file now, so that this does not count as a change.
            self.found.token()
        config = files.config_folder(environ)
        paths = [folder / name for folder in (config, cwd) for name in (files.ENV_FILE, CONFIG_KEY)]
        self._answers = str(config / trust.ANSWERS_FILE)
        paths += [self.found.token_file, Path(self._answers)]
        self._paths = list(dict.fromkeys(map(str, paths)))
        self._stamps = self._stamp()
        self._pinned = {
            path: stamp
            for path, stamp in zip(self._paths, self._stamps, strict=True)
            if any(_is_below(Path(path), folder) for folder in unfollowed)
        }
        self.current = self._load()

    async def __call__(self) -> Settings:
        while (stamps := self._stamp()) != self._stamps:
            await asyncio.sleep(_SETTLE_SECONDS)
            if stamps == self._stamp() and stamps != self._stamps:  # Or another request was first.
                self._stamps = stamps
                self._reload()
        return self.current

    def _stamp(self) -> list[Stamp]:
        return [_stamp(path) for path in self._paths]

    def _load(self) -> Settings:
        # Untrusted files that appear later, as by `git pull`, must not take over the gateway.
        isolated = self.found.isolated
        found = files.gather(self._environ, self._cwd, use_untrusted=isolated)
        if found.isolated != isolated:
            raise misconfigured("This folder's files no longer apply alone. Restart the gateway.")
        for path, stamp in self._pinned.items():
            if path in (*found.paths, *self.found.paths, self._answers) and _stamp(path) != stamp:
                raise misconfigured(f"{path} has changed. Check it, and restart to use it.")
        self.found = found
        return files.load(self._environ, self._cwd, use_untrusted=isolated, token=self._token)

    def _reload(self) -> None:
        try:
            settings = self._load()
        except (GatewayError, OSError) as error:
            reason = error.message if isinstance(error, GatewayError) else error.strerror
            message = "The new settings are wrong, so the last good ones stay."
            log.error(message, extra={"error": reason})
            self.current = replace(self.current, reload_error=reason)
            self._follow_token()
            return
        if settings.store != self.current.store:
            log.warning(f"A change of {STORE} applies from the next start.")
        old = self.current
        if old.reload_error or (settings.values, settings.config) != (old.values, old.config):
            log.info("The settings were reloaded.")
            self.current = settings

    def _follow_token(self) -> None:
        """A token that was replaced stops working, even if the other settings are refused."""
        with contextlib.suppress(GatewayError, OSError):
            token = preview({TOKEN: self._token or self.found.token()}, None).token
            if token != self.current.token:
                values = {**self.current.values, TOKEN: token}
                self.current = replace(self.current, token=token, values=values)


def _is_below(path: Path, folder: Path) -> bool:
    """Either the file, or the link that names it."""
    places = (path.resolve(), path.parent.resolve())
    return any(place.is_relative_to(folder.resolve()) for place in places)


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (This runs for every request.)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino
