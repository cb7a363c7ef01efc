"""Serves /srv/www on loopback: HTTP on 8000, HTTPS on 8443, and a proxy to both on 3128.

Each request is logged to /run/requests as `PORT METHOD TARGET`.
"""
import http.server, io, os, select, socket, ssl, tarfile, threading, time, zipfile

os.chdir("/srv/www")

with tarfile.open("app.tar.gz", "w:gz") as tar:
    def add(name, text="", **fields):
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode = len(text), 0o4777
        for field, value in fields.items():
            setattr(entry, field, value)
        tar.addfile(entry, io.BytesIO(text.encode()))

    add("../" * 8 + "srv/stray-relative", "stray")
    add("/srv/stray-absolute", "stray")
    add("app/out", type=tarfile.SYMTYPE, linkname="/srv")
    add("app/out/stray-linked", "stray")
    add("app/link", type=tarfile.SYMTYPE, linkname="/etc/hostname")
    add("./app/tool", "from tar")
    add("app/large", "0" * 100_000)

with zipfile.ZipFile("app.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("../" * 8 + "srv/stray-zipped", "stray")
    link = zipfile.ZipInfo("app/link")
    link.external_attr = 0o120777 << 16
    archive.writestr(link, "/etc/hostname")
    archive.writestr("app/tool", "from zip")


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        with open("/run/requests", "a") as log:
            print(self.server.server_port, self.command, self.path, file=log)

    def do_GET(self):
        if self.path == "/moved":
            self.send_response(302)
            self.send_header("Location", "/plain")
            self.end_headers()
        elif self.path == "/trickle":
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b".")
                time.sleep(0.1)
        else:
            super().do_GET()

    def do_CONNECT(self):
        """Whatever the name, the tunnel leads to this server."""
        inner = socket.create_connection(("127.0.0.1", int(self.path.split(":")[1])))
        self.send_response(200)
        self.end_headers()
        peer = {inner: self.connection, self.connection: inner}
        while True:
            ready = select.select(list(peer), [], [])[0][0]
            data = ready.recv(65536)
            if not data:
                return
            peer[ready].sendall(data)


servers = {port: http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler) for port in (3128, 8443, 8000)}
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/srv/tls/server.crt", "/srv/tls/server.key")
servers[8443].socket = tls.wrap_socket(servers[8443].socket, server_side=True)
for server in servers.values():
    threading.Thread(target=server.serve_forever).start()
open("/run/requests", "w").close()
