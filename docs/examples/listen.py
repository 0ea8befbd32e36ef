#!/usr/bin/env python3
"""Prints each hang as it happens. It hears nothing of what happened while it was not running."""

import asyncio
import json
import sys

import hub


async def main():
    client = await hub.connect()
    hangs = await client.subscribe("tenko.changes.hung.>")
    await client.flush()
    print("listening", file=sys.stderr)
    async for message in hangs.messages:
        change = json.loads(message.data)
        # As JSON, so that an agent's text cannot steer the terminal.
        print(json.dumps({key: change[key] for key in ("source", "agent", "reason")}), flush=True)


asyncio.run(main())
