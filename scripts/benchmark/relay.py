"""A slow network in front of a server on loopback.

    relay.py PORT MILLISECONDS

Prints the port that it listens on, and ends when stdin closes. Each byte arrives half a round trip late, and
connecting costs one round trip more. Neither bandwidth nor TCP slow start is modelled.
"""
import asyncio
import contextlib
import sys

LOOPBACK = "127.0.0.1"


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    clock = asyncio.get_running_loop().time
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 18):
                in_flight.put_nowait((clock() + delay, data))
        in_flight.put_nowait((clock() + delay, b""))

    receiving = asyncio.create_task(receive())
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while True:
            due, data = await in_flight.get()
            await asyncio.sleep(due - clock())
            if not data:
                break
            writer.write(data)
            await writer.drain()
    receiving.cancel()


async def serve(port: int, round_trip: float) -> None:
    async def connection(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(round_trip)
            from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
            await asyncio.gather(
                carry(from_client, to_server, round_trip / 2), carry(from_server, to_client, round_trip / 2))

    server = await asyncio.start_server(connection, LOOPBACK, 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), float(sys.argv[2]) / 1000))
