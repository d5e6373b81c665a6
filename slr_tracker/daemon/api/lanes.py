"""Keep the way to a stop clear: it has its own thread, heavy work its own short queue, and idle callers no claim."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import Depends, HTTPException
from uvicorn.protocols.http.h11_impl import H11Protocol

STOPS = ("guidance/disarm", "guidance/hold")
_MOST_CONNECTIONS, _MOST_WAITING, _FIRST_REQUEST_S = 256, 64, 10.0
_stops = ThreadPoolExecutor(2)


async def at_once[T](function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_stops, function, *arguments)


def heavy_lane() -> Any:
    """A dependency that lets one request work at a time. More would only take the interpreter from the rest."""
    turn, waiting = asyncio.Lock(), 0

    async def take_turn() -> AsyncIterator[None]:
        nonlocal waiting
        if waiting >= _MOST_WAITING:
            raise HTTPException(503, "too many such requests are waiting; try again soon", {"Retry-After": "5"})
        waiting += 1
        try:
            async with turn:
                yield
        finally:
            waiting -= 1

    return Depends(take_turn, scope="function")


class MakingRoom(H11Protocol):
    """A new caller may have come to stop the steering, so an old one makes way for it."""

    def connection_made(self, transport: Any) -> None:
        self._made_s = self.loop.time()
        super().connection_made(transport)
        self.loop.call_later(_FIRST_REQUEST_S, lambda: self.cycle or transport.close())
        ours = [each for each in self.connections if isinstance(each, MakingRoom) and not each.transport.is_closing()]
        if len(ours) > _MOST_CONNECTIONS:
            min(ours, key=MakingRoom._claim).transport.abort()

    def _claim(self) -> tuple[bool, float]:
        """The idle go first, and the oldest of them."""
        is_busy = self.cycle is not None and not self.cycle.response_complete
        return is_busy or self.loop.time() - self._made_s < 0.5, self._made_s
