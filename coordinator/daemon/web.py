"""The daemon's HTTP routes. They only read."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from coordinator.daemon.region import is_stale
from metrics.exposition import Exposition
from tidegate.errors import TidegateError
from tidegate.model.codec import encode
from tidegate.model.status import Status

Probe = Callable[[], str | None]
"""Returns what is wrong, if anything."""


def create_app(
    exposition: Exposition, status: Callable[[], Status], health: Probe, readiness: Probe, interval: float
) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(exposition.render(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz")
    def healthz() -> Response:
        return _verdict(health())

    @app.get("/readyz")
    def readyz() -> Response:
        return _verdict(health() or readiness())

    @app.get("/v1/status")
    def current_status() -> Response:
        return Response(encode(status()), media_type="application/json")

    @app.get("/v1/wanted/{name}")
    def wanted(name: str) -> Response:
        """For KEDA's metrics-api scaler, which keeps the size when it gets an error."""
        plan = status().plan
        if plan is None or is_stale(plan, interval, time.time()):
            return JSONResponse({"error": "There is no recent plan."}, 503)
        if (own := plan.virtual_clusters.get(name)) is None:
            return JSONResponse({"error": "There is no such virtual cluster."}, 404)
        if own.lag is None and own.reasons[-1].code != "pinned":
            return JSONResponse({"error": "The lag is unknown."}, 503)
        return JSONResponse({"consumers": own.consumers, "reason": own.reasons[-1].code})

    return app


def _verdict(problem: str | None) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", status_code=503 if problem else 200)


@contextmanager
def serving(app: FastAPI, address: str) -> Iterator[str]:
    """Serve in the background, and give the URL. Port 0 picks a free one."""
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise TidegateError(f"Cannot listen on {address}: {cause}. Choose another with --listen.") from error
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, log_level="error", timeout_graceful_shutdown=1)
    )
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{host}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(timeout=3)
