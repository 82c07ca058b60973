"""The application: the REST routes and the pages, behind the guard."""

import os
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from api import errors, pages, rest, sign_in
from api.guard import Guard, RateLimit
from fuzzer import VERSION
from fuzzer.campaign.listening import token_from_environment
from fuzzer.store.store import Store

UPLOADS_PER_MINUTE = 30


def create_app(store: Store, token: str = "", uploads_per_minute: int = UPLOADS_PER_MINUTE) -> FastAPI:
    app = FastAPI(
        title="hlofuzz",
        version=VERSION,
        description="Findings of a fuzzer for LLVM and XLA. If the server has a token, send it as a bearer.",
        docs_url=None,  # both load their scripts from another host
        redoc_url=None,
        exception_handlers=errors.HANDLERS,
    )
    app.state.store, app.state.token, app.state.uploads = store, token, RateLimit(uploads_per_minute)
    for router in (rest.router, rest.operations, pages.router, sign_in.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(Guard, token=token)
    return app


def from_environment() -> FastAPI:
    return create_app(Store(os.environ["FUZZ_DB"]), token_from_environment())
