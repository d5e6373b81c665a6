"""Live data over WebSockets. A client that stalls loses messages, and costs nobody else anything."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, WebSocketException

from slr_tracker.daemon.live_view import EVERY_S
from slr_tracker.daemon.service import Service

_MOST_STREAMS, _BACKLOG = 32, 256


def streams(service: Service) -> APIRouter:
    router, places = APIRouter(), asyncio.Semaphore(_MOST_STREAMS)

    @asynccontextmanager
    async def admitted(socket: WebSocket) -> AsyncIterator[None]:
        if places.locked():
            raise WebSocketException(1013, f"at most {_MOST_STREAMS} streams may be open")
        async with places:
            with suppress(WebSocketDisconnect, RuntimeError):
                await socket.accept()
                yield

    @router.websocket("/stream")
    async def stream(socket: WebSocket) -> None:
        """Every message to the mount."""
        waiting: deque[str] = deque(maxlen=_BACKLOG)
        news, loop = asyncio.Event(), asyncio.get_running_loop()

        def hear(text: str) -> None:
            waiting.append(text)
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(news.set)

        async with admitted(socket):
            service.live.listeners.add(hear)
            try:
                while await news.wait():
                    news.clear()
                    while waiting:
                        await socket.send_text(waiting.popleft())
            finally:
                service.live.listeners.discard(hear)

    @router.websocket("/view")
    async def view(socket: WebSocket) -> None:
        """One view for each text that the client sends, so that it is never given a stale one from a queue."""
        shown = None
        async with admitted(socket):
            while (await socket.receive())["type"] == "websocket.receive":
                # All consoles keep the same beat, and so share one drawing.
                await asyncio.sleep(EVERY_S - time.monotonic() % EVERY_S)
                text, shown = await asyncio.to_thread(service.view, shown)
                await socket.send_text(text)

    return router
