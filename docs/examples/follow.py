#!/usr/bin/env python3
"""Prints every agent as it is now, and then every change, with no gap between the two."""

import asyncio
import json

from nats.js.api import ConsumerConfig, DeliverPolicy

import hub


def show(when, agent):
    print(json.dumps({"when": when} | {key: agent[key] for key in ("source", "agent", "state", "health")}), flush=True)


async def main():
    jetstream = await hub.jetstream()

    # Mark the place in the stream first, and make the hub answer from no earlier than that.
    state = (await jetstream.stream_info(hub.CHANGES)).state
    query = {"limit": 10000}
    if state.messages:
        query["min_seq"] = json.loads((await jetstream.get_msg(hub.CHANGES, state.last_seq)).data)["seq"]

    read_at = {}
    while True:
        page = await hub.get("agents", **query)
        for agent in page["agents"]:
            read_at[agent["source"], agent["agent"]] = page["seq"]
            show("present", agent)
        if page["next"] is None:
            break
        query["cursor"] = page["next"]

    start = ConsumerConfig(deliver_policy=DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=state.last_seq + 1)
    changes = await jetstream.subscribe("tenko.changes.>", stream=hub.CHANGES, config=start, ordered_consumer=True)
    async for message in changes.messages:
        change = json.loads(message.data)
        # Leave out a source's own changes, and those that the agent's page already reflected.
        if change["agent"] is not None and change["seq"] > read_at.get((change["source"], change["agent"]), 0):
            show("change", change)


asyncio.run(main())
