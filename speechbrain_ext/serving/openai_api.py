"""OpenAI's transcription endpoint."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response, UploadFile
from fastapi.responses import JSONResponse, PlainTextResponse

from speechbrain_ext.inference.outputs import findings, word_record
from speechbrain_ext.inference.phrases import phrases_of
from speechbrain_ext.inference.timed_formats import as_subtitles
from speechbrain_ext.serving.service import Service
from speechbrain_ext.text.transcript import Transcript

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
        transcript = await service.transcribe(
            file.file, response_format not in ("json", "text"), language, request.receive
        )
        if response_format == "json":
            return JSONResponse({"text": transcript.text, **findings(transcript)})
        if response_format == "verbose_json":
            return JSONResponse(_verbose(transcript, language or service.model.language))
        return PlainTextResponse(
            transcript.text + "\n" if response_format == "text" else as_subtitles(transcript, response_format)
        )

    return router


def _verbose(transcript: Transcript, asked: str | None) -> dict[str, Any]:
    phrases = phrases_of(transcript)
    language = next(iter(transcript.languages), asked if asked and asked.lower() != "auto" else UNDETERMINED)
    return {
        "task": "transcribe",
        "language": language,
        "duration": transcript.duration,
        "text": transcript.text,
        **findings(transcript),
        "segments": [{"id": id, "start": p.start, "end": p.end, "text": p.text} for id, p in enumerate(phrases)],
        "words": list(map(word_record, transcript.words)),
    }
