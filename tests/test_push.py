"""Against a stand-in Hub on loopback. No test here can connect anywhere else."""

import base64
import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from conftest import ROOT, read, write_files
from huggingface_hub import constants

from data_prep.audio import read_audio
from speechbrain_ext.cli import main

STORED = ROOT / "tests" / "stored" / "0.1.0"
REPO, TOKEN, COMMIT = "us/model", "hf_stand_in", "0" * 40


class StandIn(BaseHTTPRequestHandler):
    """One repository, and the part of the Hub's protocol that an upload with LFS and a download use."""

    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(path)
        status, headers = 200, {"X-Repo-Commit": COMMIT}
        if self.command == "PUT":
            content, hub.blobs[hashlib.sha256(body).hexdigest()] = b"", body
        elif self.headers.get("Authorization") != f"Bearer {TOKEN}":
            status, content = 401, b'{"error": "Invalid token"}'
        elif "/resolve/" in path:
            content = hub.files[path.split("/", 5)[5]]
            headers["ETag"] = hashlib.sha256(content).hexdigest()
        else:
            status = 409 if path.endswith("/create") and hub.private is not None else 200
            content = json.dumps(self.api(hub, path, body)).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def api(self, hub, path, body):
        if path.endswith("/create"):
            hub.private = json.loads(body).get("visibility") == "private" if hub.private is None else hub.private
            return {"url": f"{hub.address}/{REPO}"}
        if "/preupload/" in path:
            modes = {f["path"]: "lfs" if f["size"] > 50_000 else "regular" for f in json.loads(body)["files"]}
            return {"files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]}
        if path.endswith("/batch"):
            actions = {"upload": {"href": f"{hub.address}/blob"}}
            return {"objects": [{**blob, "actions": actions} for blob in json.loads(body)["objects"]]}
        if "/commit/" in path:
            for kind, file in ((line["key"], line["value"]) for line in map(json.loads, body.splitlines())):
                if kind == "deletedFile":
                    del hub.files[file["path"]]
                elif kind != "header":
                    hub.files[file["path"]] = hub.blobs.get(file.get("oid")) or base64.b64decode(file["content"])
            return {"commitUrl": f"{hub.address}/{REPO}/commit/{COMMIT}", "commitOid": COMMIT}
        if "/tree/" in path:
            return [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha256(content).hexdigest()}
                for name, content in hub.files.items()
            ]
        return {"id": REPO, "sha": COMMIT, "private": hub.private, "siblings": [{"rfilename": n} for n in hub.files]}

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    import huggingface_hub

    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    server.address = f"http://127.0.0.1:{server.server_port}"
    server.files, server.blobs, server.requests, server.private = {".gitattributes": b""}, {}, [], None
    resolve = socket.getaddrinfo

    def only_the_stand_in(host, port, *rest, **options):
        if (host, port) != server.server_address:
            pytest.fail(f"A connection to {host}:{port} was stopped.")
        return resolve(host, port, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
    huggingface_hub.close_session()  # so that no connection from an earlier test is open
    settings = {
        "ENDPOINT": server.address,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_TOKEN_PATH": str(tmp_path / "token"),
        "HF_HUB_DISABLE_XET": True,  # its client is native, and would not pass through the check above
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    for name, value in {"HF_TOKEN": TOKEN, "no_proxy": "*", "NO_PROXY": "*"}.items():
        monkeypatch.setenv(name, value)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    huggingface_hub.close_session()
    server.shutdown()
    server.server_close()


@pytest.fixture
def stored(tmp_path):
    def unpack(family):
        shutil.unpack_archive(STORED / f"{family}.tar.xz", tmp_path / family, filter="data")
        return tmp_path / family / "model"

    return unpack


def push(model, *options):
    main(["push", str(model), "--repo", REPO, *map(str, options)])


@pytest.mark.parametrize("family", ["whisper", "ctc", "llm", "adaln"])
def test_it_is_private_and_holds_no_path_transcript_or_stray_file(hub, stored, tmp_path, family):
    model = stored(family)
    own = {path.relative_to(model).as_posix() for path in model.rglob("*") if path.is_file()}
    write_files(model, {"speakers.json": "{}", "notes/config.json": "{}", "maria.wav": ""})
    for config in model.glob("config.json"):
        config.write_text(json.dumps(json.loads(config.read_text()) | {"_name_or_path": str(tmp_path)}))
    push(model.parent)
    assert hub.private
    assert set(hub.files) == own - {"ngram.arpa"} | {".gitattributes", "card.json"}
    for secret in (str(tmp_path), "quiere", "m1_23"):
        assert [name for name, content in hub.files.items() if secret.encode() in content] == []
    assert json.loads(hub.files.get("accents.json", "{}")).get("clips", []) == []
    assert (b"n-gram language model is left out" in hub.files["README.md"]) == (family == "ctc")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "options"), [("whisper", []), ("ctc", []), ("ctc", ["--with_ngrams"]), ("llm", []), ("adaln", [])]
)
def test_a_pushed_model_opens_by_its_name(hub, stored, family, options):
    from speechbrain_ext.inference import Recognizer

    push(stored(family), *options)
    assert ("ngram.arpa" in hub.files) == bool(options)
    base = {"base_model": str(stored("whisper"))} if family == "adaln" else {}
    recognizer = Recognizer.from_hparams(REPO, **base)
    clips = read(STORED / "prepared" / "train.csv")
    found = recognizer.transcribe(map(read_audio, clips))
    heard = {clip.id: one.tagged or one.text for clip, one in zip(clips, found, strict=True)}
    expected = json.loads((STORED / "transcripts.json").read_text(encoding="utf-8"))[family]
    exact = family != "ctc" or options  # without its n-grams, it misspells some first words
    assert all(
        heard[id] == text if exact else heard[id].split()[1:] == text.split()[1:] for id, text in expected.items()
    )


def test_a_public_or_filled_repository_is_written_only_when_asked(hub, stored):
    hub.private, hub.files["old.bin"] = False, b"old"
    for options, cause in (([], "is public. Pass --public"), (["--public"], "Pass --replace")):
        with pytest.raises(SystemExit, match=cause):
            push(stored("whisper"), *options)
        assert (set(hub.files), hub.blobs) == ({".gitattributes", "old.bin"}, {})
    push(stored("whisper"), "--public", "--replace")
    assert "old.bin" not in hub.files


def test_a_preview_uploads_nothing_and_shows_what_would_go(hub, stored, tmp_path):
    push(stored("ctc"), "--preview", preview := tmp_path / "preview")
    assert not hub.requests
    push(stored("ctc"), "--public")
    shown = {path.relative_to(preview).as_posix(): path.read_bytes() for path in preview.rglob("*.*")}
    assert (hub.files, hub.private) == ({**shown, ".gitattributes": b""}, False)


def test_faults_are_named(hub, stored, monkeypatch):
    model = stored("whisper")
    with pytest.raises(SystemExit, match="Check the name"):
        push(model, "--repo", "a/b/c")
    for token, cause in (("", "hf auth login"), ("hf_wrong", "token may write")):
        monkeypatch.setenv("HF_TOKEN", token)
        with pytest.raises(SystemExit, match=cause):
            push(model)
    (model / "manyvoices.json").unlink()
    with pytest.raises(SystemExit, match="not made by ManyVoices"):
        push(model)
    assert hub.private is None
