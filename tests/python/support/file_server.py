"""A server on loopback that gives a folder's files by plain HTTP, and as the buckets of a minimal S3."""

import base64
import contextlib
import email.utils
import http.server
import re
import threading
import time
import urllib.parse
from xml.sax.saxutils import escape


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        path, query = self.server.folder / urllib.parse.unquote(url.path)[1:], urllib.parse.parse_qs(url.query)
        login = self.server.login and f"Basic {base64.b64encode(self.server.login.encode()).decode()}"
        if login and self.headers["Authorization"] != login:
            return self.answer(401)
        if "list-type" in query:
            return self.answer(200, self.listing(path, query.get("prefix", [""])[0]))
        if not path.is_file():
            return self.answer(200 if path.is_dir() and path.parent == self.server.folder else 404)
        body = path.read_bytes()
        headers = {"Last-Modified": email.utils.formatdate(path.stat().st_mtime, usegmt=True), "ETag": '"0"'}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            headers["Content-Range"] = f"bytes {span[1]}-{span[2]}/{len(body)}"
            return self.answer(206, body[int(span[1]) : int(span[2]) + 1], headers)
        return self.answer(200, body, headers, missing=9 * ("cut" in query))

    do_HEAD = do_GET

    def listing(self, bucket, prefix):
        keys = {str(path.relative_to(bucket)): path.stat() for path in sorted(bucket.rglob("*")) if path.is_file()}
        contents = [
            f"<Contents><Key>{escape(key)}</Key><Size>{status.st_size}</Size><LastModified>"
            f"{time.strftime('%Y-%m-%dT%H:%M:%S.250Z', time.gmtime(status.st_mtime))}</LastModified></Contents>"
            for key, status in keys.items()
            if key.startswith(prefix)
        ]
        count = f"<KeyCount>{len(contents)}</KeyCount><IsTruncated>false</IsTruncated>"
        return f"<ListBucketResult>{count}{''.join(contents)}</ListBucketResult>".encode()

    def answer(self, status, body=b"", headers=(), missing=0):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body) + missing}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)
        self.close_connection = self.close_connection or missing > 0


@contextlib.contextmanager
def serving(folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.login, server.sent = folder, None, 0
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
