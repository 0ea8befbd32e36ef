#!/usr/bin/env python3
"""Prints each hang as it happens. It hears nothing of what happened while it was not running."""

import asyncio
import json
import os
import sys

import nats


async def main():
    client = await nats.connect(os.environ.get("TENKO_NATS", "nats://127.0.0.1:7421"), max_reconnect_attempts=-1)
    hangs = await client.subscribe("tenko.changes.hung.>")
    await client.flush()
    print("listening", file=sys.stderr)
    async for message in hangs.messages:
        change = json.loads(message.data)
        # As JSON, so that an agent's text cannot steer the terminal.
        print(json.dumps({key: change[key] for key in ("source", "agent", "reason")}), flush=True)


asyncio.run(main())
