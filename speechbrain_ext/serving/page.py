"""The Gradio page. An upload lies in a private folder until it is opened, and no longer."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import gradio as gr
from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send

from speechbrain_ext.inference.gaps import gap_in_words
from speechbrain_ext.serving.guard import error_response
from speechbrain_ext.serving.service import Service

ABANDONED_SECONDS = 120
SWEEP_SECONDS = 5.0
USED_ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte)/.*"
    r"|gradio_api/(info|upload|upload_progress|file=.*|queue/(join|data)|heartbeat/.*))"
)
# The player gets a copy in the browser, since the server's is about to go.
KEEP_IN_BROWSER = """async (audio) => {
    if (!audio || audio.url.startsWith("blob:")) return audio;
    return {...audio, url: URL.createObjectURL(await (await fetch(audio.url)).blob())};
}"""


def add_page(app: FastAPI, service: Service) -> None:
    uploads = TemporaryDirectory(prefix="manyvoices-")
    os.environ["GRADIO_TEMP_DIR"] = str(folder := Path(uploads.name).resolve())  # Gradio has no argument for it

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with uploads:
            sweeping = asyncio.create_task(_sweep(folder))
            yield
            sweeping.cancel()

    gr.mount_gradio_app(
        app,
        _page(service, folder),
        "/",
        app_kwargs={"lifespan": lifespan, "middleware": [Middleware(_only_used_routes)]},
        max_file_size=service.settings.max_upload_bytes,
        css=".gradio-container { width: 100%; max-width: 52rem !important; margin: auto }",
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        mcp_server=False,
        pwa=False,
    )


def _page(service: Service, folder: Path) -> gr.Blocks:
    async def transcribe(path: str | None) -> tuple[Any, ...]:
        """The transcript, its tagged form, the accent, and what is missing or went wrong."""
        text, tagged, accent, fault = "", None, None, None
        try:
            if path:
                with _take(Path(path), folder) as file, service.place_in_queue():
                    transcript = await service.transcribe(file)
                text, tagged, accent = transcript.text, transcript.tagged, transcript.accent
                gaps = "\n".join(f"No words for {gap_in_words(gap)}." for gap in transcript.gaps)
                fault = gaps or (None if text else "No speech was heard.")
        except HTTPException as error:
            fault = error.detail
        return text, *(gr.update(value=value or "", visible=bool(value)) for value in (tagged, accent, fault))

    limits = f"{service.settings.max_seconds:,} seconds and {service.settings.max_upload_mb} MB"
    with gr.Blocks(title="ManyVoices", analytics_enabled=False) as page:
        gr.Markdown(f"# ManyVoices\nUpload or record speech, up to {limits}. The server keeps no audio.")
        audio = gr.Audio(label="Speech", sources=["upload", "microphone"], type="filepath", editable=False, buttons=[])
        # Gradio would download a file that a request names by its address.
        audio.async_move_resource_to_block_cache = _as_given  # type: ignore[method-assign]
        fault = gr.Textbox(label="Note", visible=False, interactive=False)
        text = gr.Textbox(label="Transcript", lines=4, interactive=False)
        tagged, accent = (gr.Textbox(label=name, visible=False, interactive=False) for name in ("Languages", "Accent"))
        gr.on([audio.upload, audio.stop_recording, audio.clear], None, audio, audio, js=KEEP_IN_BROWSER).then(
            transcribe, audio, [text, tagged, accent, fault], concurrency_limit=None, api_visibility="private"
        )
    return page


async def _as_given(url_or_file_path: Any) -> str:
    return str(url_or_file_path)


def _take(path: Path, folder: Path) -> BinaryIO:
    """Open an upload and delete it: it lasts until it is closed."""
    if not (path.resolve().is_relative_to(folder) and path.is_file()):
        raise HTTPException(422, "The recording is not on the server. Upload it again.")
    file = path.open("rb")
    path.unlink()
    return file


async def _sweep(folder: Path) -> None:
    """For uploads whose page was closed before it asked for the transcript."""
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        for path in sorted(folder.rglob("*"), reverse=True):
            with suppress(OSError):  # it was just taken, or is a folder in use
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    (path.rmdir if path.is_dir() else path.unlink)()


def _only_used_routes(app: ASGIApp) -> ASGIApp:
    """Gradio has dozens more, some of which store files or fetch from other hosts."""

    async def filtered(scope: Scope, receive: Receive, send: Send) -> None:
        unused = scope["type"] == "http" and not USED_ROUTES.fullmatch(scope["path"])
        await (error_response(HTTPException(404)) if unused else app)(scope, receive, send)

    return filtered
