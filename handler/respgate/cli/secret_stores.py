"""The two places where `respgate secrets` keeps values: a stack's secret, and this machine."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from respgate.cli.stack import Stack, aws_errors
from respgate.cli.tables import tell
from respgate.cli.trust import ask_or_isolate
from respgate.core.errors import GatewayError, misconfigured
from respgate.net.aws_session import aws_client
from respgate.settings import CONFIG_KEY, STORE, TOKEN, Settings, disk, files, preview

Changes = Mapping[str, str | None]  # None removes a name.


class StackSecrets:
    takes_effect = "The gateway picks up the change within a minute."

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        with aws_errors(f"reach the secret of {stack}"):
            self._client = aws_client(stack.env, "secretsmanager", connect_timeout=5)

    def __str__(self) -> str:
        return str(self.stack)

    def read(self) -> dict[str, str]:
        from respgate.aws.secret import decode

        with aws_errors(f"read the secret of {self}"):
            reply = self._client.get_secret_value(SecretId=self.stack.secret_arn)
        return decode(reply.get("SecretString", ""))

    def toml(self) -> str | None:
        return self.read().get(CONFIG_KEY)

    def token(self) -> str:
        if token := self.read().get(TOKEN, "").strip():
            return token
        raise misconfigured(f"There is no token in {self}. Run `respgate secrets rotate`.")

    def rotate(self) -> str:
        """Replaces the token, and says where the new one is."""
        self.change({TOKEN: files.new_token()})
        return str(self)

    def settings(self, values: Mapping[str, str]) -> Settings:
        """What the function would make of a secret that holds `values`."""
        from respgate.aws.secret import MIN_TOKEN_LENGTH, overlay

        if len(values.get(TOKEN, "").strip()) < MIN_TOKEN_LENGTH:
            raise misconfigured(f"{TOKEN} needs at least {MIN_TOKEN_LENGTH} characters.")
        environ = {
            STORE: self.stack.store,
            "AWS_REGION": self.stack.region,
            "RESPGATE_BEDROCK": self.stack.parameters.get("EnableBedrock", "false"),
        }
        return overlay(environ, values)

    def change(self, changes: Changes) -> None:
        """Refuses to make a valid secret invalid, since that would stop the gateway."""
        old = self.read()
        new = {name: value for name, value in {**old, **changes}.items() if value is not None}
        if problem := self._problem(new):
            if not self._problem(old):
                raise misconfigured(
                    f"Nothing was changed, since the gateway would stop: {problem} "
                    "(Names that belong together can be given in one command.)"
                )
            tell(f"Warning: the gateway still cannot start: {problem}")
        if new != old:
            with aws_errors(f"write the secret of {self}"):
                text = json.dumps(new, ensure_ascii=False)
                self._client.put_secret_value(SecretId=self.stack.secret_arn, SecretString=text)

    def _problem(self, values: Mapping[str, str]) -> str | None:
        try:
            self.settings(values)
        except GatewayError as error:
            return error.message
        return None


class LocalSecrets:
    takes_effect = "A running `respgate serve` or service picks up the change at once."

    def __init__(self) -> None:
        self._path = files.config_folder(os.environ) / files.ENV_FILE

    def __str__(self) -> str:
        return str(self._path)

    def read(self) -> dict[str, str]:
        return disk.read_env_file(self._path)

    def toml(self) -> str | None:
        return files.own_settings(os.environ).toml

    def token(self) -> str:
        ask_or_isolate()
        return files.gather(os.environ, Path.cwd()).token()

    def rotate(self) -> str:
        ask_or_isolate()
        found = files.gather(os.environ, Path.cwd())
        if found.isolated:  # The user would believe that their own token had been replaced.
            raise misconfigured(
                "No token was replaced. To replace yours, run this in another folder. To replace "
                f"this folder's, delete {found.token_file}, or change {TOKEN} in its .env."
            )
        if TOKEN in found.values:
            source = found.source(TOKEN)
            raise misconfigured(f"The token is set by {TOKEN} in {source}. Change it there.")
        disk.write_private(found.token_file, files.new_token() + "\n")
        return str(found.token_file)

    def change(self, changes: Changes) -> None:
        disk.write_env_file(self._path, changes)
        found = files.own_settings(os.environ)
        for name, value in changes.items():
            if found.values.get(name, "").strip() not in ("", value):
                tell(f"Warning: {name} is also set in your environment, which wins.")
        try:
            files.check_addresses(found, preview(found.values, found.toml))
        except GatewayError as error:
            tell(f"Still to do: {error.message}")


SecretStore = StackSecrets | LocalSecrets
