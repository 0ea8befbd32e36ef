"""How the examples reach a hub and its NATS."""

import asyncio
import json
import os
import urllib.parse
import urllib.request

import nats

CHANGES = "TENKO_CHANGES"


async def connect():
    urls = os.environ.get("TENKO_NATS", "nats://127.0.0.1:7421").split(",")
    login = {key: os.environ.get(f"TENKO_NATS_{key.upper()}") or None for key in ("token", "user", "password")}
    return await nats.connect(urls, max_reconnect_attempts=-1, **login)


async def jetstream():
    return (await connect()).jetstream()


async def get(*path, **query):
    """The JSON of GET /v1/PATH?QUERY."""
    segments = "/".join(urllib.parse.quote(segment, safe="") for segment in path)
    base = os.environ.get("TENKO_URL", "http://127.0.0.1:7420").rstrip("/")
    request = urllib.request.Request(f"{base}/v1/{segments}?{urllib.parse.urlencode(query)}")
    if token := os.environ.get("TENKO_TOKEN"):
        request.add_header("Authorization", f"Bearer {token}")
    return await asyncio.to_thread(lambda: json.load(urllib.request.urlopen(request, timeout=30)))
