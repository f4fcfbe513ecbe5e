"""usage: server ADDRESS PORT FOLDER

Serves moto and the stand-ins for what it lacks, over HTTP, and over HTTPS with the certificate in FOLDER.
"""

import json
import sys
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from threading import Lock, Thread
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import images
from machines import Machines
from moto.iam.access_control import PermissionResult
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.models import FakeBucket
from protocol import AwsError, Json, Operations
from resolver import Resolver
from run_command import RunCommand
from s3_gate import denial
from vpc_dns import VpcDns
from werkzeug import Request, Response
from werkzeug.datastructures import Headers
from werkzeug.serving import make_server
from werkzeug.test import run_wsgi_app

Answer = tuple[list[bytes], str, Headers]

# VPCs, and on-demand vCPUs. There is room for the tests that run at once.
QUOTAS = {"L-F678F1CE": 50.0, "L-1216C47A": 128.0}


def get_quota(request: Json) -> Json:
    return {"Quota": {**request, "Value": QUOTAS[request["QuotaCode"]]}}


class Cloud:
    def __init__(self, address: str, port: int) -> None:
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.lock = Lock()
        resolver = Resolver()
        self.machines = Machines(address, port, VpcDns(resolver, address, self.lock), self.lock)
        self.answers: dict[str | None, Answer] = {}
        self.services: dict[str, Operations] = {
            "AmazonSSM": RunCommand(self.machines, resolver, self.lock).operations(),
            "Route53Resolver": resolver.operations(),
            "ServiceQuotasV20190624": {"GetServiceQuota": get_quota},
        }

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        body = Request(environ).get_data()
        environ.update({"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))})
        call = environ.get("HTTP_AMZ_SDK_INVOCATION_ID") if environ["REQUEST_METHOD"] not in ("GET", "HEAD") else None
        # moto's collections are not safe to change while another thread walks them.
        with self.lock:
            # An SDK repeats a call whose answer it lost, under the same id, and nothing here may act on it twice.
            if call in self.answers:
                print(f"repeating the answer to {call}", file=sys.stderr)
            chunks, status, headers = self.answers.get(call) or self.answer(environ, body)
            if call is not None and status.startswith("2"):
                self.answers[call] = chunks, status, headers
        start_response(status, headers.to_wsgi_list())
        return chunks

    def answer(self, environ: WSGIEnvironment, body: bytes) -> Answer:
        service, _, name = environ.get("HTTP_X_AMZ_TARGET", "").partition(".")
        operation = self.services.get(service, {}).get(name)
        request = Request(environ)
        application: WSGIApplication = denial(request, self.machines.vpc_behind(request.remote_addr)) or self.moto
        if operation is not None:
            try:
                code, reply = 200, json.dumps(operation(json.loads(body)))
            except AwsError as error:
                code, reply = 400, json.dumps({"__type": error.code, "message": str(error)})
            application = Response(reply, code, content_type="application/x-amz-json-1.1")
        chunks, status, headers = run_wsgi_app(application, environ, buffered=True)
        return list(chunks), status, headers


def main(address: str, port: int, folder: Path) -> None:
    # moto applies a bucket policy's Deny whatever its conditions. s3_gate.py takes its place.
    setattr(FakeBucket, "get_permission", lambda *_: PermissionResult.NEUTRAL)  # noqa: B010
    images.install()
    cloud = Cloud(address, port)
    for server in (
        make_server(
            address, 443, cloud, threaded=True, ssl_context=(str(folder / "cert.pem"), str(folder / "key.pem"))
        ),
        make_server("127.0.0.1", port, cloud, threaded=True),
        make_server(address, port, cloud, threaded=True),
    ):
        Thread(target=server.serve_forever).start()
    cloud.machines.follow_instances()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
