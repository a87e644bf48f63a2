"""A Dask scheduler or worker on loopback: `dask_node.py FILE`, or `dask_node.py FILE NAME [NUMPY_VERSION]`.

Left to itself, Dask finds its address by opening a socket towards a public one. So every host is given, and
a socket to any other is refused.
"""

import asyncio
import sys

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def only_loopback(event, arguments):
    is_addressed = event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple)
    if is_addressed and arguments[1][0] not in ("127.0.0.1", "::1"):
        raise SystemExit(f"{event} to {arguments[1]}")


async def serve(file, name=None, numpy_version=None):
    from distributed import Scheduler, Worker

    if numpy_version:
        from verifier.base.provenance import runtime

        runtime()["numpy"] = numpy_version
    if name is None:
        node = Scheduler(port=0, scheduler_file=file, **LOOPBACK)
    else:
        node = Worker(
            scheduler_file=file, name=name, nthreads=1, memory_limit=0, local_directory=".", **LOOPBACK
        )
    async with node:
        await node.finished()


if __name__ == "__main__":
    sys.addaudithook(only_loopback)
    asyncio.run(serve(*sys.argv[1:]))
