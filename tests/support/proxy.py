"""A proxy on loopback that loses replies."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


@contextmanager
def lossy_proxy(url, losses):
    """Gives its own URL. While `losses` has an item, a reply is cut off after so many bytes."""

    def forward(source, target):
        with suppress(OSError):
            while data := source.recv(65_536):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server, suppress(OSError):
                threading.Thread(target=forward, args=(self.request, server), daemon=True).start()
                while data := server.recv(65_536):
                    if losses and len(data) > losses[0]:
                        self.request.sendall(data[: losses.pop(0)])
                        return
                    if losses:
                        losses[0] -= len(data)
                    self.request.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
