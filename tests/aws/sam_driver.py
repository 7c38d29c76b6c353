"""Calls the SAM CLI's own code where its commands would need AWS or Docker. Run by SAM's Python."""

import json
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

from samcli.commands.local.lib.local_lambda import LocalLambdaRunner
from samcli.lib.providers.api_provider import ApiProvider
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
from samcli.lib.utils.stream_writer import StreamWriter
from samcli.local.apigw.local_apigw_service import LocalApigwService
from samcli.yamlhelper import parse_yaml_file
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

from tests.aws.emulator import emulate


def translate(template):
    """Prints what CloudFormation makes of the template."""
    document = parse_yaml_file(template)
    document["Resources"]["Function"]["Properties"]["CodeUri"] = "s3://bucket/package.zip"
    print(json.dumps(Translator({}, Parser()).translate(document, {})))


class WarmContainer:
    """Takes the place of SAM's Docker runtime: the same emulator, code and environment."""

    def __init__(self, stack):
        self.stack = stack
        self.call = None

    def invoke(self, config, event, *_, stdout, **__):
        if self.call is None:
            package = Path(config.code_abs_path)
            env = config.env_vars.resolve()
            assert env["AWS_LAMBDA_EXEC_WRAPPER"] == "/var/task/stream.sh"
            env["TMPDIR"] = os.environ["TMPDIR"]
            self.call = self.stack.enter_context(emulate(package, config.handler, env))
        stdout.write_str(self.call(event.encode()).decode())


def start_api(template, port, env_file=None):
    """`sam local start-api`, up to the container."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    stacks, _ = SamLocalStackProvider.get_stacks(template)
    folder = str(Path(template).parent)
    overrides = json.loads(Path(env_file).read_bytes()) if env_file else None
    with ExitStack() as stack:
        functions = SamFunctionProvider(stacks)
        runner = LocalLambdaRunner(
            WarmContainer(stack), functions, folder, folder, env_vars_values=overrides
        )
        api = ApiProvider(stacks, cwd=folder).api
        service = LocalApigwService(
            api, runner, port=int(port), host="127.0.0.1", stderr=StreamWriter(sys.stderr)
        )
        service.create()
        service.run()


if __name__ == "__main__":
    {"translate": translate, "start-api": start_api}[sys.argv[1]](*sys.argv[2:])
