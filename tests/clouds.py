"""Stand-ins on loopback for the calls that pyarrow makes to Google's and Azure's object stores.

They take anonymous clients only. Azure's is a flat account.
"""

import json
import pickle
import re
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE, Popen
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import urlopen

URLS = {
    "gs": "gs://anonymous@bucket/out?scheme=http&endpoint_override={}",
    "abfs": "abfs://account@{}/bucket/out?enable_tls=false&credential_kind=anonymous",
}
_CODES = {403: "AuthorizationFailure", 500: "OperationTimedOut", 503: "ServerBusy"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        path, query = urlsplit(self.path)[2:4]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            if path == "/control":
                self.server.faults = json.loads(body)
                status, headers, data = 200, {}, pickle.dumps(self.server.objects)
            elif self.server.faults and (status := self.server.faults.pop(0)):
                if status == "drop":
                    self.close_connection = True
                    return
                headers, data = (
                    {"x-ms-error-code": _CODES.get(status, ""), "retry-after-ms": 1},
                    b"",
                )
            else:
                status, headers, data = self.serve(unquote(path), dict(parse_qsl(query)), body)
        if status == 200 and (wanted := self.headers["Range"] or self.headers["x-ms-range"]):
            start, last = (int(n or len(data)) for n in wanted.removeprefix("bytes=").split("-"))
            last = min(last, len(data) - 1)
            headers["Content-Range"] = f"bytes {start}-{last}/{len(data)}"
            status, data = 206 if start < len(data) else 416, data[start : last + 1]
        self.send_response(status)
        for header in (headers | {"Content-Length": len(data)}).items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):  # the client wanted only the start
            self.wfile.write(data * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def put(self, name, data):
        self.server.objects[name], self.server.times[name] = data, datetime.now(UTC)

    def listing(self, query):
        """The objects, and the prefixes that stand for folders."""
        prefix = query.get("prefix", "")
        names = sorted(name for name in self.server.objects if name.startswith(prefix))
        if "delimiter" not in query:
            return names, []
        steps = {prefix + "".join(name[len(prefix) :].partition("/")[:2]) for name in names}
        folders = sorted(step for step in steps if step != prefix and step.endswith("/"))
        return sorted(steps.difference(folders)), folders

    def log_message(self, *_):
        pass


class _Google(_Handler):
    def serve(self, path, query, body):
        objects, uploads = self.server.objects, self.server.uploads
        name, _, target = path.partition("/o/")[2].partition("/rewriteTo/b/bucket/o/")
        if path.startswith("/upload/"):
            uploads[key := f"/session/{len(uploads)}"] = [query["name"], b""]
            return 200, {"Location": f"http://{self.headers['Host']}{key}"}, b""
        if upload := uploads.get(path):
            place, total = self.headers["Content-Range"].removeprefix("bytes ").split("/")
            if body:
                upload[1] = upload[1][: int(place.split("-")[0])] + body
            if total != str(size := len(upload[1])):
                return 308, {"Range": f"bytes=0-{size - 1}"} if size else {}, b""
            self.put(*upload)
            result = self.describe(upload[0])
        elif path.endswith("/b/bucket/o"):
            names, folders = self.listing(query)
            result = {"items": list(map(self.describe, names)), "prefixes": folders}
        elif name not in objects:
            return 404, {}, b'{"error": {"code": 404, "message": "No such object"}}'
        elif self.command == "DELETE":
            del objects[name]
            return 204, {}, b""
        elif target:
            self.put(target, objects[name])
            result = {"done": True, "resource": self.describe(target)}
        elif query.get("alt") == "media":
            return 200, {"x-goog-generation": 1}, objects[name]
        else:
            result = self.describe(name)
        return 200, {}, json.dumps(result).encode()

    def describe(self, name):
        size, time = len(self.server.objects[name]), self.server.times[name].isoformat()
        fields = {"name": name, "size": size, "timeCreated": time, "generation": 1}
        return fields | {"bucket": "bucket"}


class _Azure(_Handler):
    def serve(self, path, query, body):
        objects, blocks = self.server.objects, self.server.uploads
        name, step = path.removeprefix("/account/bucket").strip("/"), query.get("comp")
        name += "/" * (bool(name) and path.endswith("/"))
        status, data = 200, b""
        if "action" in query:
            return 400, {"x-ms-error-code": "HierarchicalNamespaceNotEnabled"}, b""
        if step == "list":
            data = self.list_blobs(query)
        elif step == "batch":
            return self.delete_blobs(body.decode())
        elif step == "block":
            status, blocks[name, query["blockid"]] = 201, body
        elif self.command == "PUT" and step != "lease":
            status = 201
            if source := self.headers.get("x-ms-copy-source"):
                status, body = 202, objects[unquote(source).partition("/bucket/")[2]]
            elif step == "blocklist":
                keys = re.findall(r"<Latest>(.*?)<", body.decode())
                body = b"".join(blocks[name, key] for key in keys)
            self.put(name, body)
        elif name and name not in objects:
            return 404, {"x-ms-error-code": "BlobNotFound"}, b""
        elif step == "lease":
            status = 201 if self.headers["x-ms-lease-action"] == "acquire" else 200
        elif self.command == "DELETE":
            del objects[name]
            status = 202
        else:
            data = objects.get(name, b"")
        time = format_datetime(self.server.times.get(name, datetime.now(UTC)), True)
        own = {"creation-time": time, "blob-type": "BlockBlob", "lease-id": "1", "copy-id": "1"}
        own |= {"copy-status": "success", "lease-state": "available", "lease-status": "unlocked"}
        own |= {"server-encrypted": "true", "request-server-encrypted": "true"}
        headers = {f"x-ms-{key}": value for key, value in own.items()}
        headers |= {"ETag": '"1"', "Last-Modified": time, "Content-Type": "application/xml"}
        return status, headers, data

    def list_blobs(self, query):
        names, folders = self.listing(query)
        entries = [f"<BlobPrefix><Name>{name}</Name></BlobPrefix>" for name in folders]
        entries += [
            f"<Blob><Name>{name}</Name><Properties><Content-Length>{len(self.server.objects[name])}"
            f"</Content-Length><Last-Modified>{format_datetime(self.server.times[name], True)}"
            "</Last-Modified></Properties></Blob>"
            for name in names
        ]
        blobs = f"<Blobs>{''.join(entries)}</Blobs>"
        return f"<EnumerationResults>{blobs}</EnumerationResults>".encode()

    def delete_blobs(self, body):
        answers = ""
        for number, name in enumerate(re.findall(r"DELETE \S*?bucket/(\S+)", body)):
            self.server.objects.pop(unquote(name), None)
            answers += f"--end\r\nContent-ID: {number}\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n"
        kind = {"Content-Type": "multipart/mixed; boundary=end"}
        return 202, kind, f"{answers}--end--".encode()


class Cloud(NamedTuple):
    out: str  # the URL of a folder
    address: str

    def objects(self, faults=()):
        """By name. The next requests get these statuses, "drop", or with None their answers."""
        with urlopen(f"http://{self.address}/control", json.dumps(faults).encode()) as answer:
            return pickle.load(answer)


@contextmanager
def cloud(scheme):
    """In another process, since pyarrow holds the GIL during some requests to Google."""
    with Popen([sys.executable, __file__, scheme], stdin=PIPE, stdout=PIPE) as process:
        address = f"127.0.0.1:{int(process.stdout.readline())}"
        yield Cloud(URLS[scheme].format(address), address)


if __name__ == "__main__":
    store = ThreadingHTTPServer(("127.0.0.1", 0), {"gs": _Google, "abfs": _Azure}[sys.argv[1]])
    store.objects, store.times, store.uploads, store.faults = {}, {}, {}, []
    store.lock = threading.Lock()
    store.socket.listen(128)
    threading.Thread(target=store.serve_forever, daemon=True).start()
    print(store.server_port, flush=True)
    sys.stdin.read()  # so that it cannot outlive the tests
