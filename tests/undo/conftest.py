import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from effects import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def copies(tmp_path_factory, monkeypatch):
    """Lists the copies that `undo.path` keeps."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return lambda: sorted(state.glob("nbsaga/copies/*"))


class Things(BaseHTTPRequestHandler):
    """POST makes a thing, GET finds it and DELETE removes it. `answers` overrides that for a method."""

    def answer(self):
        things, there = self.server.things, self.path in self.server.things
        if self.command in self.server.answers:
            status, body = self.server.answers[self.command]
        elif self.command == "POST":
            status, body = 409 if there else 201, {}
            things.add(self.path)
        else:
            status, body = 200 if there else 404, {}
            if self.command == "DELETE":
                things.discard(self.path)
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Things) as server:
        server.things, server.answers, server.url = set(), {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with httpx.Client(base_url=server.url, trust_env=False, verify=False) as server.client:
            yield server
        server.shutdown()


@pytest.fixture(scope="session")
def moto_url():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def aws(moto_url, monkeypatch):
    """Gives a client for a service of an empty account on moto."""
    import boto3
    from botocore.config import Config

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    httpx.post(f"{moto_url}/moto-api/reset", trust_env=False, verify=False)
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    config = Config(proxies={}, retries={"total_max_attempts": 1})
    return lambda name: boto3.client(name, "eu-west-1", endpoint_url=moto_url, config=config, **keys)
