"""The application, and the process that serves it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from speechbrain_ext.inference.outputs import findings, word_record
from speechbrain_ext.serving.batcher import Model
from speechbrain_ext.serving.guard import Guard, error_response
from speechbrain_ext.serving.openai_api import openai_routes
from speechbrain_ext.serving.service import Service
from speechbrain_ext.serving.settings import Settings


def make_app(service: Service, page: bool) -> Guard:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.batcher.start()  # the model loads while /health already answers
        yield
        service.batcher.stop()

    # FastAPI's pages of documentation load their scripts from other hosts.
    telemetry: Any = dict.fromkeys(("tracing", "metrics", "logs"), False)
    app = FastAPI(title="ManyVoices", lifespan=lifespan, docs_url=None, redoc_url=None, telemetry=telemetry)
    app.exception_handler(HTTPException)(_refusal)
    app.exception_handler(RequestValidationError)(_bad_form)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        model, failure = service.batcher.model, service.batcher.failure
        return {
            "status": "ok" if model else "error" if failure else "loading",
            "model_loaded": bool(model),
            "model_id": model and model.name,
            "device": model and model.device,
            "error": failure and "The model could not be loaded. The server's log says why.",  # which may name paths
        }

    @app.post("/transcribe")
    async def transcribe(
        request: Request,
        audio: UploadFile,
        language: Annotated[str | None, Form(max_length=64)] = None,
        words: Annotated[bool, Form()] = False,
    ) -> dict[str, Any]:
        transcript = await service.transcribe(audio.file, words, language, request.receive)
        timed = {"words": list(map(word_record, transcript.words))} if words else {}
        return {"transcript": transcript.text, "accent": None, **findings(transcript), **timed}

    app.include_router(openai_routes(service))
    if page:
        from speechbrain_ext.serving.page import add_page  # Gradio is slow to import

        add_page(app, service)
    return Guard(app, service)


async def _refusal(request: Request, error: HTTPException) -> Response:
    return error_response(error)


async def _bad_form(request: Request, error: RequestValidationError) -> Response:
    faults = "; ".join(f"'{fault['loc'][-1]}': {fault['msg']}" for fault in error.errors())
    return error_response(HTTPException(422, f"The multipart form is wrong. {faults}."))


class Server(uvicorn.Server):
    """It ends, with the cause, if the model does not load."""

    def __init__(self, load: Callable[[], Model], settings: Settings, page: bool = True, **options: Any) -> None:
        self.service = Service(load, settings)
        app = make_app(self.service, page)
        super().__init__(uvicorn.Config(app, ws="none", access_log=False, lifespan="on", **options))

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or bool(self.service.batcher.failure)

    def run(self, sockets: Any = None) -> None:
        super().run(sockets)
        if failure := self.service.batcher.failure:
            raise failure
