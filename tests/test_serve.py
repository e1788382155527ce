import asyncio
import io
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from subprocess import PIPE

import httpx
import numpy as np
import pytest
import soundfile
import webvtt
from conftest import ROOT, read

from data_prep.errors import InputError
from speechbrain_ext.cli import main
from speechbrain_ext.serving import guard
from speechbrain_ext.serving.app import Server
from speechbrain_ext.serving.settings import Settings
from speechbrain_ext.text.transcript import Gap, Transcript, Word

CRASH_HERTZ = 666
STORED = ROOT / "tests" / "stored" / "0.1.0"


class PitchModel:
    """It hears a tone's pitch, so each answer shows whose audio it came from."""

    name, device, language = "pitch", "cpu", "en"

    def __init__(self, **extras):
        self.extras, self.batches, self.may_run = extras, [], threading.Event()
        self.may_run.set()

    def check_language(self, language):
        if language not in ("en", "yo", "auto"):
            raise InputError(f"It does not know '{language}'.")

    def transcribe(self, recordings, words=False, language=None):
        self.batches.append(recordings)
        self.may_run.wait()
        for recording in recordings:
            wave = recording if isinstance(recording, np.ndarray) else np.concatenate(list(recording))
            hertz, seconds = np.abs(np.fft.rfft(wave[:16000], 16000)).argmax(), len(wave) / 16000
            if hertz == CRASH_HERTZ:
                raise RuntimeError("a fault in the model")
            timed = Word(f"<b>{hertz}</b>", 0, 0.2, 0.9), Word(language or "hertz", 0.2, seconds, 0.5)
            yield Transcript(" ".join(word.text for word in timed), seconds, timed if words else (), **self.extras)


def tone(hertz=440, seconds=1.0, rate=16000, format="WAV"):
    wave = 0.3 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)
    soundfile.write(file := io.BytesIO(), wave, rate, format=format)
    return file.getvalue()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Client(httpx.Client):
    def say(self, audio=None, headers=None, **form):
        return self.post("/transcribe", files={"audio": tone() if audio is None else audio}, data=form, headers=headers)

    @contextmanager
    def unfinished(self, length, body=b""):
        """A request on a connection of its own, whose answer is not waited for."""
        connection = HTTPConnection("127.0.0.1", self.base_url.port, timeout=30)
        headers = {"Content-Length": length, "Content-Type": "multipart/form-data; boundary=b"}
        connection.request("POST", "/transcribe", body, headers)
        yield connection
        connection.close()


@contextmanager
def running(load, page=False, wait=True, **settings):
    server = Server(load, Settings(**settings), page, log_level="critical")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=asyncio.run, args=[server.serve([listener])], daemon=True)).start()
        with Client(base_url=address, trust_env=False, timeout=60, verify=False) as client:
            client.service = server.service
            until(lambda: server.started and (server.service.batcher.model or not wait))
            try:
                yield client
            finally:
                server.should_exit = True
        thread.join(30)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda model=None, **settings: stack.enter_context(running(lambda: model or PitchModel(), **settings))


@pytest.fixture(scope="module")
def client():
    with running(PitchModel, max_upload_mb=1, max_seconds=90, allowed_hosts=("asr.example",)) as client:
        yield client


def test_health_answers_and_requests_are_refused_until_the_model_is_loaded():
    loaded = threading.Event()
    with running(lambda: loaded.wait() and PitchModel(accent="Lagos"), wait=False) as client:
        waiting = {"status": "loading", "model_loaded": False, "model_id": None, "device": None, "error": None}
        assert client.get("/health").json() == waiting
        assert (client.say().status_code, client.say().headers["retry-after"]) == (503, "1")
        loaded.set()
        until(lambda: client.get("/health").json()["model_loaded"])
        ready = {"status": "ok", "model_loaded": True, "model_id": "pitch", "device": "cpu", "error": None}
        assert client.get("/health").json() == ready
        assert client.say().json() == {"transcript": "<b>440</b> hertz", "accent": "Lagos", "languages": [], "gaps": []}


@pytest.mark.parametrize(("format", "rate"), [("WAV", 44100), ("FLAC", 8000), ("MP3", 22050), ("OGG", 48000)])
def test_any_format_is_read_whatever_its_name(client, format, rate):
    answer = client.say(("../blob.txt", tone(300, 1, rate, format)), language="yo", words="true").json()
    assert (answer["transcript"], answer["accent"], answer["words"][1]["word"]) == ("<b>300</b> yo", None, "yo")


def test_bad_requests_get_422_with_the_cause_and_free_their_place(client):
    answers = {
        "audio cannot be read": client.say(b"not audio" * 99),
        "is empty": client.say(tone(seconds=0)),
        "is truncated": client.say(tone()[:16000]),
        "Copy it again": client.say(tone(seconds=9, format="FLAC")[:30000]),
        "limit of 90 seconds": client.say(tone(0, 91, format="FLAC")),
        "does not know 'xx'": client.say(language="xx"),
        "'audio': Field required": client.post("/transcribe", files={"file": tone()}),
        "'audio': Value error": client.post("/transcribe", data={"audio": "talk.wav"}),
    }
    for cause, answer in answers.items():
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]
    until(lambda: client.service.requests == 0)


def test_a_playlist_does_not_make_the_server_read_its_own_files(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("private.wav").write_bytes(tone())
    assert client.say(b"ffconcat version 1.0\nfile private.wav\n").status_code == 422


def test_a_large_upload_is_refused_before_it_is_sent_and_also_with_no_stated_length(client):
    with client.unfinished(2 * 1024**2) as connection:
        answer = connection.getresponse()
        assert (answer.status, b"limit of 1 MB" in answer.read()) == (413, True)
    request = client.build_request("POST", "/transcribe", files={"audio": tone(seconds=40)})
    kind = {"Content-Type": request.headers["Content-Type"]}
    assert client.post("/transcribe", content=iter([request.read()]), headers=kind).status_code == 413


def test_a_stalled_upload_loses_its_place(client, monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 0.05)
    with client.unfinished(1000) as connection:
        assert connection.getresponse().status == 408


def test_a_long_recording_is_streamed_and_not_held(client):
    assert client.say(tone(200, 70, 8000, "FLAC"), words="true").json()["words"][1]["end"] == 70
    assert not isinstance(client.service.model.batches[-1][0], np.ndarray)


def test_waiting_requests_are_batched_none_is_mixed_up_and_a_full_queue_refuses(serve):
    client = serve(model := PitchModel(), max_requests=16)
    model.may_run.clear()
    wishes = [(hertz, "yo" if hertz % 200 else "en") for hertz in [*range(100, 1600, 100), CRASH_HERTZ]]
    with ThreadPoolExecutor(16) as pool:
        answers = [pool.submit(client.say, tone(hertz), language=language) for hertz, language in wishes]
        until(lambda: client.service.requests == 16)
        assert (client.say().status_code, client.get("/health").status_code) == (503, 200)
        model.may_run.set()
    *answers, crashed = (answer.result() for answer in answers)
    assert [answer.json()["transcript"] for answer in answers] == [f"<b>{h}</b> {name}" for h, name in wishes[:-1]]
    assert (crashed.status_code, max(map(len, model.batches)) > 3) == (500, True)
    assert client.say().status_code == 200


def test_the_job_of_a_client_that_left_is_dropped(serve):
    client = serve(model := PitchModel())
    model.may_run.clear()
    body = b'--b\r\nContent-Disposition: form-data; name="audio"; filename="a"\r\n\r\n' + tone() + b"\r\n--b--\r\n"
    with client.unfinished(len(body), body):
        until(lambda: model.batches)
        with client.unfinished(len(body), body):
            until(lambda: client.service.batcher._jobs.qsize())
        until(lambda: client.service.requests == 1)
        model.may_run.set()
    assert client.say().status_code == 200
    assert list(map(len, model.batches)) == [1, 1]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "ASR.example", "Origin": "https://asr.example"}, 200),
    ],
)
def test_a_page_on_another_site_cannot_use_it(client, headers, status):
    """The names are only headers: every request goes to the test's own server."""
    assert client.say(headers=headers).status_code == status


def test_a_key_guards_all_but_health(serve):
    client = serve(key="sésame")
    for given in (b"", b"Bearer", b"Bearer s\xe9same", b"Basic !", "sésame".encode()):
        assert client.say(headers={"Authorization": given}).status_code == 401
    assert [client.get(path).status_code for path in ("/v1/models", "/openapi.json", "/health")] == [401, 401, 200]
    assert client.say(headers={"Authorization": "Bearer sésame".encode()}).status_code == 200
    assert client.get("/v1/models", auth=("anyone", "sésame")).status_code == 200


def test_openais_own_client(serve):
    import openai

    address = f"{serve(key='k').base_url}/v1"
    api = openai.OpenAI(base_url=address, api_key="k", max_retries=0, http_client=httpx.Client(trust_env=False))

    def ask(audio=None, api=api, **options):
        return api.audio.transcriptions.create(model="whisper-1", file=("a.wav", audio or tone()), **options)

    assert ask(temperature=0).text == ask(response_format="text").strip() == "<b>440</b> hertz"
    assert ask(response_format="srt") == "1\n00:00:00,000 --> 00:00:01,000\n<b>440</b> hertz\n"
    assert [cue.text for cue in webvtt.from_string(ask(response_format="vtt"))] == ["<b>440</b> hertz"]
    verbose = ask(response_format="verbose_json", timestamp_granularities=["word", "segment"], language="yo")
    assert (verbose.duration, verbose.language, verbose.segments[0].text) == (1, "yo", "<b>440</b> yo")
    assert [(word.word, word.start, word.end) for word in verbose.words] == [("<b>440</b>", 0, 0.2), ("yo", 0.2, 1)]
    assert [model.id for model in api.models.list()] == ["pitch"]
    for options in ({"audio": b"text"}, {"response_format": "diarized_json"}, {"stream": True}):
        with pytest.raises(openai.UnprocessableEntityError) as refusal:
            ask(**options)
        assert refusal.value.type == "invalid_request_error"
    with pytest.raises(openai.AuthenticationError):
        ask(api=api.with_options(api_key="wrong"))


def test_gaps_and_the_detected_language_are_in_the_answers(serve, client):
    def ask(client, format):
        form = {"response_format": format, "language": "auto"}
        return client.post("/v1/audio/transcriptions", files={"file": tone()}, data=form)

    other = serve(PitchModel(gaps=(Gap(1, 2, "too quiet"),), languages=("sw", "en")))
    for answer in (other.say(), ask(other, "json"), ask(other, "verbose_json")):
        assert answer.json()["gaps"] == [{"start": 1, "end": 2, "reason": "too quiet"}]
    assert [ask(server, "verbose_json").json()["language"] for server in (other, client)] == ["sw", "und"]
    assert "[untranscribed: too quiet]" in ask(other, "srt").text


def test_the_command_names_what_stops_it(client, monkeypatch, tmp_path):
    def fails(cause, *arguments):
        with pytest.raises(SystemExit, match=cause):
            main(["serve", "--model", str(tmp_path), "--no_page", *arguments])

    monkeypatch.delenv("MANYVOICES_API_KEY", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen beyond loopback."))
        fails("Set MANYVOICES_API_KEY", "--host", "0.0.0.0")
    fails("Pass another --host or --port", "--port", str(client.base_url.port))
    fails(tmp_path.name, "--port", "0")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    fails("--extra serve")


@pytest.mark.slow
def test_the_command_serves_a_real_model_to_sixteen_clients_and_stops_cleanly(tmp_path):
    shutil.unpack_archive(STORED / "whisper.tar.xz", tmp_path, filter="data")
    (scratch := tmp_path / "scratch").mkdir()
    command = [Path(sys.executable).with_name("manyvoices"), "serve", "--model", tmp_path, "--port", "0"]
    settings = {"TMPDIR": str(scratch), "MANYVOICES_API_KEY": "", "GRADIO_ANALYTICS_ENABLED": "False"}
    clips = read(STORED / "prepared" / "train.csv") * 16
    with subprocess.Popen(command, env=os.environ | settings, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with Client(base_url=address, trust_env=False, timeout=90) as client, ThreadPoolExecutor(16) as pool:
                until(lambda: client.get("/health").json()["model_loaded"])
                answers = list(pool.map(lambda clip: client.say(clip.wav.read_bytes(), words="true").json(), clips))
                assert [answer["transcript"] for answer in answers] == [clip.text for clip in clips]
                assert [word["word"] for word in answers[0]["words"]] == clips[0].text.split()
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert not list(scratch.glob("manyvoices-*"))


@pytest.fixture
def page_server(monkeypatch):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    monkeypatch.setenv("GRADIO_TEMP_DIR", "")  # so that it is put back
    model = PitchModel(accent="Lagos", gaps=(Gap(1, 2, "too quiet"),))
    with running(lambda: model, page=True, key="k", max_seconds=20, max_upload_mb=1) as client:
        client.folder = Path(os.environ["GRADIO_TEMP_DIR"])
        client.stored = lambda: [path for path in client.folder.rglob("*") if path.is_file()]
        yield client
    assert not client.folder.exists()


@pytest.mark.slow
def test_the_page_in_chromium_with_an_upload_and_a_microphone(page_server, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    (microphone := tmp_path / "microphone.wav").write_bytes(tone(500, 30))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-background-networking"]
    flags += [
        f"--use-file-for-fake-audio-capture={microphone}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    address, requested, blocked = str(page_server.base_url), [], []
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium", args=flags)
        page = browser.new_page(http_credentials={"username": "me", "password": "k"})
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and blocked.append(line.text))

        def upload(audio):
            page.goto(address)
            page.locator("input[type=file]").set_input_files(
                {"name": "a.wav", "mimeType": "audio/wav", "buffer": audio}
            )

        upload(tone(440, 3))
        expect(page.get_by_label("Transcript")).to_have_value("<b>440</b> hertz")
        expect(page.get_by_label("Accent")).to_have_value("Lagos")
        expect(page.get_by_label("Note")).to_have_value("No words for 0:01.0 to 0:02.0, too quiet.")
        expect(page.locator("#duration")).to_have_text("0:03")
        page.screenshot(path=tmp_path / "page.png")
        page.get_by_label("Record audio").click()
        page.get_by_role("button", name="Record", exact=True).click()
        page.wait_for_timeout(2500)
        page.get_by_role("button", name="Stop", exact=True).click()
        expect(page.get_by_label("Transcript")).to_have_value("<b>500</b> hertz")
        upload(tone(seconds=21))
        expect(page.get_by_label("Note")).to_have_value(re.compile("limit of 20 seconds"))
    assert not page_server.stored()
    assert not blocked
    assert all(url.removeprefix("blob:").startswith((address, "data:")) for url in requested)


@pytest.mark.slow
def test_the_pages_own_routes_keep_the_key_the_limits_and_no_audio(page_server, monkeypatch, tmp_path):
    from speechbrain_ext.serving import page

    def upload(audio):
        return page_server.post("/gradio_api/upload", files={"files": ("a.wav", audio)})

    assert (page_server.get("/").status_code, upload(tone()).status_code) == (401, 401)
    page_server.auth = ("", "k")
    assert upload(tone(seconds=40)).status_code == 413
    assert page_server.post("/gradio_api/process_recording").status_code == 404

    (outside := tmp_path / "private.wav").write_bytes(tone())
    for session, (path, cause) in enumerate(
        [(f"{page_server.base_url}/health", "Upload it again"), (outside, "error")]
    ):
        file = {"path": str(path), "meta": {"_type": "gradio.FileData"}}
        page_server.post("/gradio_api/queue/join", json={"data": [file], "fn_index": 1, "session_hash": str(session)})
        events = page_server.get("/gradio_api/queue/data", params={"session_hash": session}).text
        assert cause in events
        assert "hertz" not in events
    assert outside.exists()

    assert upload(tone()).status_code == 200
    assert page_server.stored()
    monkeypatch.setattr(page, "ABANDONED_SECONDS", 0)
    until(lambda: not page_server.stored())
