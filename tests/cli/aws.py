"""Stacks in moto, with the outputs that the template gives."""

import json
import threading

import botocore.session
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from tests.harness.gateway import TOKEN


class Aws:
    def __enter__(self):
        app = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{self._server.port}"
        self.env = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "eu-west-3",
        }
        session = botocore.session.get_session()
        session.set_credentials("testing", "testing")
        self._stacks, self._secrets = (
            session.create_client(service, "eu-west-3", endpoint_url=url)
            for service in ("cloudformation", "secretsmanager")
        )
        self._arns = {}
        return self

    def __exit__(self, *exception):
        self._server.shutdown()

    def deploy(self, name="respgate", url="https://gateway.invalid/", values=None, **parameters):
        text = json.dumps({"GATEWAY_AUTH_TOKEN": TOKEN} | (values or {}))
        arn = self._arns[name] = self._secrets.create_secret(Name=name, SecretString=text)["ARN"]
        outputs = {"BaseUrl": url, "SecretArn": arn, "TableName": "table"}
        template = {
            "Parameters": {key: {"Type": "String", "Default": v} for key, v in parameters.items()},
            "Resources": {},
            "Outputs": {key: {"Value": value} for key, value in outputs.items() if value},
        }
        self._stacks.create_stack(StackName=name, TemplateBody=json.dumps(template))

    def secret(self, name="respgate"):
        return json.loads(self._secrets.get_secret_value(SecretId=self._arns[name])["SecretString"])

    def clear(self):
        while self._arns:
            name, arn = self._arns.popitem()
            self._stacks.delete_stack(StackName=name)
            self._secrets.delete_secret(SecretId=arn, ForceDeleteWithoutRecovery=True)
