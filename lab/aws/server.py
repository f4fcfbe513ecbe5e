"""usage: server ADDRESS PORT FOLDER

Serves moto over HTTP, and over HTTPS with the certificate in FOLDER.
"""

import sys
from pathlib import Path
from threading import Thread

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


def main(address: str, port: int, folder: Path) -> None:
    application = DomainDispatcherApplication(create_backend_app)
    certificate = (str(folder / "cert.pem"), str(folder / "key.pem"))
    for server in (
        make_server(address, 443, application, threaded=True, ssl_context=certificate),
        make_server("127.0.0.1", port, application, threaded=True),
        make_server(address, port, application, threaded=True),
    ):
        Thread(target=server.serve_forever).start()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
