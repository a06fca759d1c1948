"""Runs on the benchmark's gateway, with the gateway's own Python. Prints what sharing_speed.py reports."""

import asyncio
import json
import random
import re
import time
from pathlib import Path
from statistics import mean, median

import aiohttp

GATEWAY, ENGINES, ALONE = 4000, (8000, 8001), 8002  # ports
PLACES, OPEN, TOKENS = 2, 32, 24
WORDS = Path(__file__).with_name("COPYING").read_text().split()
chance = random.Random(1)


def prose(count):
    start = chance.randrange(len(WORDS) - count)
    return f"{chance.random()} {' '.join(WORDS[start : start + count])}"


async def post(session, port, user, **body):
    url, headers = f"http://127.0.0.1:{port}/v1/chat/completions", {"Authorization": f"Bearer sk-{user}"}
    async with session.post(url, json={"temperature": 0, **body}, headers=headers, raise_for_status=True) as answer:
        return await answer.json()


async def ask(session, port, user, tokens=TOKENS):
    """Gives its seconds."""
    began, messages = time.monotonic(), [{"role": "user", "content": prose(4)}]
    await post(session, port, user, model="one", messages=messages, max_tokens=tokens, ignore_eos=True)
    return time.monotonic() - began


async def seconds_beside(session, count):
    """Of a student's requests, which come at random, while a batch keeps so many open."""

    async def keep_one_open():
        while True:
            await ask(session, GATEWAY, "batch", chance.randint(TOKENS // 2, TOKENS * 3 // 2))

    batch, seconds = [asyncio.ensure_future(keep_one_open()) for _ in range(count)], []
    for _ in range(5):
        await asyncio.sleep(0.3 + chance.random() / 2)
        seconds.append(await ask(session, GATEWAY, "student"))
    for task in batch:
        assert task.cancel()
    await asyncio.sleep(1)
    return seconds


async def tokens_a_second(session, port):
    began = time.monotonic()
    await asyncio.gather(*(ask(session, port, "batch") for _ in range(OPEN)))
    return OPEN * TOKENS / (time.monotonic() - began)


async def computed_so_far(session):
    texts = [await (await session.get(f"http://127.0.0.1:{port}/metrics")).text() for port in ENGINES]
    return sum(float(re.search(r"(?m)^llamacpp:prompt_tokens_total (\S+)", text)[1]) for text in texts)


async def computed(session, seed, *, is_pinned):
    """The prompt tokens of four conversations of five turns, which run shuffled and two at a time."""
    chance.seed(seed)
    talks, before = [[] for _ in range(4)], await computed_so_far(session)

    async def go_on(number):
        first = f"{int(is_pinned)} {prose(300)}"  # so that neither way finds the other's cache
        talks[number].append({"role": "user", "content": prose(10) if talks[number] else first})
        port = ENGINES[number % 2] if is_pinned else GATEWAY
        answer = await post(session, port, "student", model="twin", messages=talks[number], max_tokens=8)
        talks[number].append(answer["choices"][0]["message"])

    for _ in range(5):
        order = chance.sample(range(4), 4)
        for pair in (order[:2], order[2:]):
            await asyncio.gather(*map(go_on, pair))
    return await computed_so_far(session) - before


async def main():
    async with aiohttp.ClientSession() as session:
        tokens = {
            name: sum([await computed(session, seed, is_pinned=name == "pinned") for seed in range(2)])
            for name in ("gateway", "pinned")
        }
        seconds = {OPEN: [], PLACES: []}
        for count in [OPEN, PLACES] * 6:
            seconds[count] += await seconds_beside(session, count)
        turns = [(GATEWAY, ALONE)[:: (1, -1)[turn % 2]] for turn in range(6)]
        speeds = [{port: await tokens_a_second(session, port) for port in ports} for ports in turns]
    return {
        "fair_wait_ratio": mean(seconds[OPEN]) / mean(seconds[PLACES]),
        "fair_throughput_ratio": median(one[GATEWAY] / one[ALONE] for one in speeds),
        "affinity_ratio": tokens["gateway"] / tokens["pinned"],
        "sharing": {"tokens": tokens, "seconds": {key: mean(one) for key, one in seconds.items()}, "speeds": speeds},
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main())))
