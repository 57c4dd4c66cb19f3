"""Errors as pages or as JSON."""

import logging
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from nbflow.core.errors import InvalidAnswer, NbflowError, PermissionDenied, Refused, UsageError
from nbflow.core.words import printable
from nbflow.web import rendering
from nbflow.web.paths import pathless
from nbflow.web.schemas import Problem

_STATUSES = {PermissionDenied: 403, Refused: 409, UsageError: 422}


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    if isinstance(error, RequestValidationError):
        return 422
    otherwise = 503 if isinstance(error, NbflowError) else 500
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), otherwise)


def problem_of(error: Exception) -> Problem:
    if isinstance(error, HTTPException):
        return Problem(error=error.detail)
    if isinstance(error, RequestValidationError):
        fields = {".".join(map(str, e["loc"][1:])): e["msg"] for e in error.errors()}
        return Problem(error="The request is not valid.", fields=fields)
    if isinstance(error, InvalidAnswer):
        return Problem(error=str(error).splitlines()[0], fields=error.fields)
    if status_of(error) < 500:
        return Problem(error=pathless(str(error)))
    logging.getLogger("nbflow").error("%s", printable(str(error)))
    return Problem(error="The server could not do this. Try again; its log has the cause.")


def respond(request: Request, error: Exception) -> Response:
    status, problem = status_of(error), problem_of(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if rendering.is_api(request) or status == 401:
        return JSONResponse(problem.model_dump(), status, headers)
    return rendering.page(
        request, "error", status, title=HTTPStatus(status).phrase, problem=problem
    )
