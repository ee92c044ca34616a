"""Tasks that wait while their thread is in epoll. Prints the nanoseconds that each function waited in all."""

import asyncio
import contextlib
import json
import sys
import time

waited = {"nap": 0, "receive": 0, "crowd": 0}


async def nap(seconds):
    began = time.monotonic_ns()
    await asyncio.sleep(seconds)  # the nap
    waited["nap"] += time.monotonic_ns() - began


@contextlib.asynccontextmanager
async def connection():
    await nap(0.05)
    yield


async def produce(queue):
    for _ in range(20):
        async with connection():  # the call
            await nap(0.05)
    queue.put_nowait(None)


async def receive(queue):
    began = time.monotonic_ns()
    await queue.get()  # the receive
    waited["receive"] += time.monotonic_ns() - began


async def crowd():
    began = time.monotonic_ns()
    await asyncio.sleep(2)
    waited["crowd"] += time.monotonic_ns() - began


async def main():
    queue = asyncio.Queue()
    await asyncio.gather(produce(queue), receive(queue), *(crowd() for _ in range(int(sys.argv[1]))))


asyncio.run(main())
print(json.dumps(waited))
