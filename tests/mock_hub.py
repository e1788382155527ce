"""A Hub with one data set, on this machine. It counts what it sends, and can break off."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

NAME = "someone/speech"
# `datasets` would ask a second host about the data set's columns.
PRELUDE = "import datasets; datasets.config.USE_PARQUET_EXPORT = False\n"


class MockHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.commit, self.sent, self.breaks_after = folder, "a" * 40, 0, None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def run(self, code):
        """In a new process, since the Hub's libraries read their address when they are imported."""
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(self.folder.parent / "home"),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | settings
        self.sent = 0
        return subprocess.run([sys.executable, "-c", PRELUDE + code], env=environment, capture_output=True, text=True)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path, hub = unquote(urlsplit(self.path).path), self.server
        if match := re.fullmatch(f"/datasets/{NAME}/resolve/[^/]+/(.+)", path):
            self.send_file(hub.folder / match[1])
        elif match := re.fullmatch(f"/api/datasets/{NAME}/tree/[^/]+/?(.*)", path):
            top = hub.folder / match[1]
            found = top.rglob("*") if "recursive=true" in self.path.lower() else top.glob("*")
            self.send_json(list(map(self.entry, sorted(found)))) if top.is_dir() else self.send_missing()
        elif re.fullmatch(f"/api/datasets/{NAME}(/revision/.*)?", path):
            self.send_json({"id": NAME, "sha": hub.commit})
        else:
            self.send(404, b"", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def do_POST(self):
        asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
        files = (self.server.folder / name for name in re.findall("paths=([^&]+)", asked))
        self.send_json([self.entry(file) for file in files if file.exists()])

    def entry(self, file):
        kind, name = "file" if file.is_file() else "directory", file.relative_to(self.server.folder).as_posix()
        return {"type": kind, "path": name, "size": file.stat().st_size, "oid": "0" * 40}

    def send_file(self, file):
        hub = self.server
        if not file.is_file():
            return self.send_missing()
        size = file.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, last = (int(asked[1]), min(int(asked[2] or size), size - 1)) if asked else (0, size - 1)
        with file.open("rb") as content:
            content.seek(start)
            body = content.read(last + 1 - start)
        if self.command == "GET":
            if hub.breaks_after is not None and hub.sent + len(body) > hub.breaks_after:
                return self.send(400, b"", {})  # the client would wait and try again after a dropped connection
            hub.sent += len(body)
        headers = {"ETag": hashlib.sha256(str(file).encode()).hexdigest()}
        return self.send(206 if asked else 200, body, headers | {"Content-Range": f"bytes {start}-{last}/{size}"})

    def send_missing(self):
        self.send(404, b"", {"X-Error-Code": "EntryNotFound"})

    def send_json(self, value):
        self.send(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def send(self, status, body, headers):
        self.send_response(status)
        for name, value in {"X-Repo-Commit": self.server.commit, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
