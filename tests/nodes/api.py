"""Just enough of a Kubernetes client."""

import http.client
import json
import ssl
from contextlib import closing

from programs import LabError

CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class Api:
    def __init__(self, folder, cluster):
        self.cluster = cluster
        self.token = (folder / "token").read_text()
        self.tls = ssl.create_default_context(cafile=folder / "ca.crt")

    def send(self, method, path, body=None, timeout=30):
        connection = http.client.HTTPSConnection("127.0.0.1", self.cluster.port, context=self.tls, timeout=timeout)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection.request(method, path, body and json.dumps(body), headers)
        return closing(connection)

    def call(self, method, path, body=None, harmless_status=None):
        with self.send(method, path, body) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 300 and response.status != harmless_status:
            raise LabError(f"{self.cluster.name} answered {method} {path} with {response.status}: {text}")
        return text

    def try_get(self, path):
        """The text at that path, or None if the server cannot give it yet."""
        try:
            return self.call("GET", path)
        except (LabError, *CONNECTION_ERRORS):
            return None

    def create(self, path, body):
        self.call("POST", path, body, harmless_status=http.HTTPStatus.CONFLICT)

    def delete(self, path):
        self.call("DELETE", path, harmless_status=http.HTTPStatus.NOT_FOUND)

    def watch(self, path):
        """Yields each object that exists, and each again when it changes, until the server ends the watch."""
        with self.send("GET", f"{path}?watch=true", timeout=None) as connection:
            response = connection.getresponse()
            if response.status != http.HTTPStatus.OK:
                raise LabError(f"{self.cluster.name} answered a watch of {path} with {response.status}")
            for event in map(json.loads, response):
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]
