"""OpenAI's transcription endpoint."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import JSONResponse, PlainTextResponse

from speechbrain_ext.inference.outputs import findings, word_record
from speechbrain_ext.inference.phrases import phrases_of
from speechbrain_ext.inference.timed_formats import as_subtitles
from speechbrain_ext.inference.transcript import Transcript
from speechbrain_ext.serving.service import Service

UNDETERMINED = "und"  # ISO 639's code for it


def openai_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": service.model.name, "object": "model", "owned_by": "manyvoices"}]}

    @router.post("/audio/transcriptions")
    async def transcriptions(
        request: Request,
        file: UploadFile,
        language: Annotated[str | None, Form(max_length=64)] = None,
        response_format: Annotated[Literal["json", "text", "srt", "vtt", "verbose_json"], Form()] = "json",
        stream: Annotated[bool, Form()] = False,
    ) -> Response:
        """`model`, `prompt` and `temperature` are ignored. verbose_json always has both words and segments."""
        if stream:
            raise HTTPException(422, "This server does not stream. Leave out `stream`.")
        heard = await service.transcribe(file.file, response_format not in ("json", "text"), language, request.receive)
        if response_format == "json":
            return JSONResponse({"text": heard.text, **findings(heard)})
        if response_format == "verbose_json":
            return JSONResponse(_verbose(heard, language or service.model.language))
        return PlainTextResponse(
            heard.text + "\n" if response_format == "text" else as_subtitles(heard, response_format)
        )

    return router


def _verbose(heard: Transcript, asked: str | None) -> dict[str, Any]:
    phrases = phrases_of(heard)
    language = next(iter(heard.languages), asked if asked and asked.lower() != "auto" else UNDETERMINED)
    return {
        "task": "transcribe",
        "language": language,
        "duration": heard.duration,
        "text": heard.text,
        **findings(heard),
        "segments": [{"id": id, "start": p.start, "end": p.end, "text": p.text} for id, p in enumerate(phrases)],
        "words": list(map(word_record, heard.words)),
    }
