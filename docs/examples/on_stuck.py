#!/usr/bin/env python3
"""Runs a command for each agent that is hung or stalled, at most once an incident.

The command gets STUCK_SOURCE and STUCK_AGENT in its environment, and the agent as JSON on its standard input.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import urllib.error

from nats.js.api import ConsumerConfig, DeliverPolicy
from nats.js.errors import KeyWrongLastSequenceError

import hub

STUCK = ("hung", "stalled")
A_MONTH = 30 * 86400


def log(*words):
    print(*words, file=sys.stderr, flush=True)


async def still_stuck(change):
    """The agent as it is now, if this incident goes on and no person has taken it over."""
    try:
        agent = await hub.get("agents", change["source"], change["agent"], min_seq=change["seq"])
    except urllib.error.HTTPError as answer:
        if answer.code == 404:
            return None
        raise
    goes_on = agent["attention"] and agent["health"] in STUCK and agent["incident"] == change["incident"]
    return agent if goes_on and not agent["acknowledged"] and not agent["silenced"] else None


async def claim(handled, incident):
    """True for the first to ask. It comes before the command, so a crash can skip a run but never repeat one."""
    try:
        await handled.create(incident, b"handled")
    except KeyWrongLastSequenceError:
        return False
    return True


def run(args, agent):
    environment = os.environ | {"STUCK_SOURCE": agent["source"], "STUCK_AGENT": agent["agent"]}
    try:
        subprocess.run(args.command, input=json.dumps(agent), text=True, env=environment, timeout=args.timeout, check=True)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log("the command failed for incident", agent["incident"], ascii(error))


async def main(args):
    jetstream = await hub.jetstream()
    handled = await jetstream.create_key_value(bucket=args.name, ttl=A_MONTH)
    from_now = ConsumerConfig(deliver_policy=DeliverPolicy.NEW)
    changes = await jetstream.pull_subscribe("tenko.changes.>", durable=args.name, stream=hub.CHANGES, config=from_now)
    log("following")
    while True:
        try:
            [message] = await changes.fetch(timeout=5)
        except asyncio.TimeoutError:
            continue
        change = json.loads(message.data)
        try:
            agent = await still_stuck(change) if change["health"] in STUCK and not change["backfill"] else None
        except OSError as error:
            log("cannot ask the hub, and will try again:", error)
            await message.nak(delay=5)
            continue
        is_ours = agent is not None and await claim(handled, change["incident"])
        await message.ack_sync()
        if is_ours:
            await asyncio.to_thread(run, args, agent)
            await asyncio.sleep(60 / args.per_minute)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--name", default="on-stuck", help="under which NATS keeps its place (default: %(default)s)")
parser.add_argument("--per-minute", type=float, default=6, help="the most runs in a minute (default: %(default)s)")
parser.add_argument("--timeout", type=float, default=300, help="seconds that one run may take (default: %(default)s)")
parser.add_argument("command", nargs="+")
arguments = parser.parse_args()
if not arguments.per_minute > 0:
    parser.error("--per-minute must be above 0")
asyncio.run(main(arguments))
