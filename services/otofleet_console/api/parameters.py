"""Parameters that several groups of routes take."""

from typing import Annotated

from fastapi import Depends, Request


async def _content(request: Request) -> bytes:
    return await request.body()


# Declared after the caller, an upload is not read until the caller is known.
Upload = Annotated[bytes, Depends(_content)]
UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
