"""An echo server on loopback and its clients, beside 10,000 tasks that wake now and then. Prints the requests served."""

import asyncio

served = 0


async def echo(reader, writer):
    global served
    while line := await reader.readline():
        writer.write(line)
        served += 1


async def client(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while True:
        writer.write(b"hello\n")
        await reader.readline()


async def session(number):
    while True:
        await asyncio.sleep(2 + number / 1000)


async def main():
    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    tasks = [asyncio.create_task(session(number)) for number in range(10_000)]
    tasks += [asyncio.create_task(client(port)) for _ in range(50)]
    await asyncio.sleep(0.5)
    before = served
    await asyncio.sleep(3)
    print(served - before)


asyncio.run(main())
