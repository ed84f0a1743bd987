"""The search service on a Ray cluster. It keeps answering when a node dies or a GPU is lost.

    pip install ray starlette uvicorn
    gpulane ray-node -- ray start --head                 # on the first machine
    gpulane ray-node -- ray start --address FIRST:6379   # on each of the others
    python examples/search_cluster.py [TABLE.npy] --replicas 2 --port 8000
    curl localhost:8000/search -d '{"vector": [0.1, 0.7, ...], "k": 5}'

Each replica is an actor with the whole table on its share of a GPU. A request that a replica fails, or is
slow to answer, goes to the next. A replica that fails is replaced wherever there is room.
"""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import AsyncIterator

import numpy as np
import ray
import uvicorn
from ray.actor import ActorHandle
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import gpulane
import gpulane.ray
import search_service
from search_service import build_search, read_query

ATTEMPT_S = 5.0
CHECK_INTERVAL_S = 1.0
CHECK_TIMEOUT_S = 30.0
# For the driver's own allocations, the kernels and the requests in flight.
SPARE_BYTES = 512 << 20
FAILURES = (ray.exceptions.RayError, gpulane.Error, TimeoutError)

log = logging.getLogger("uvicorn.error")
# The nodes need only gpulane: the search code travels with the actor.
ray.cloudpickle.register_pickle_by_value(search_service)


@ray.remote(num_cpus=0, scheduling_strategy="SPREAD")
class Replica:
    def __init__(self, table: np.ndarray, engine: str) -> None:
        self.dev = gpulane.Device(engine=engine)  # the GPU that Ray gave to this actor
        self.graph = build_search(self.dev, table)
        self.width = table.shape[1]

    async def search(self, query: np.ndarray) -> list[tuple[float, int]]:
        return (await self.graph.run_async({"query": query}))["hits"].tolist()

    async def check(self) -> dict[str, str | None]:
        """A real request, so that a lost device fails it."""
        await self.search(np.zeros(self.width, np.float32))
        return {"node": ray.get_runtime_context().get_node_id(), "gpu": self.dev.adapter.gpu_id}


class Replicas:
    """Keeps replicas running, and takes them in turn."""

    def __init__(self, table: np.ndarray, engine: str) -> None:
        self._arguments = ray.put(table), engine
        self._memory = table.nbytes + SPARE_BYTES
        self._ready: deque[ActorHandle] = deque()
        self.places: dict[ActorHandle, dict[str, str | None]] = {}

    async def search(self, query: np.ndarray) -> list[tuple[float, int]] | None:
        self._ready.rotate()
        for replica in list(self._ready):
            with contextlib.suppress(*FAILURES):
                return await asyncio.wait_for(replica.search.remote(query), ATTEMPT_S)
        return None

    async def keep_one_running(self) -> None:
        while True:
            try:
                await self._run_one()
            except FAILURES as error:
                log.warning("A replica is being replaced: %r", error)
            await asyncio.sleep(CHECK_INTERVAL_S)
            # Otherwise Ray might give the next replica the GPU that has just failed.
            await asyncio.to_thread(gpulane.ray.withdraw_lost_gpus)

    async def _run_one(self) -> None:
        options = await asyncio.to_thread(gpulane.ray.actor_options, self._memory)
        replica = Replica.options(**options).remote(*self._arguments)
        try:
            self.places[replica] = await replica.check.remote()  # This waits until Ray has room.
            self._ready.append(replica)
            while True:
                await asyncio.sleep(CHECK_INTERVAL_S)
                await asyncio.wait_for(replica.check.remote(), CHECK_TIMEOUT_S)
        finally:
            if self.places.pop(replica, None):
                self._ready.remove(replica)
            ray.kill(replica)


def create_app(table: np.ndarray, *, count: int, engine: str = "auto") -> Starlette:
    rows, width = table.shape
    replicas = Replicas(table, engine)

    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        keepers = [asyncio.create_task(replicas.keep_one_running()) for _ in range(count)]
        yield
        for keeper in keepers:
            keeper.cancel()

    async def search(request: Request) -> JSONResponse:
        try:
            query, k = await read_query(request, width)
        except (ValueError, OverflowError, RecursionError) as error:
            return JSONResponse({"error": str(error)}, 400)
        if (hits := await replicas.search(query)) is None:
            return JSONResponse({"error": "no replica answered"}, 503)
        return JSONResponse({"hits": [{"row": row, "score": score} for score, row in hits[: min(k, rows)]]})

    async def health(request: Request) -> JSONResponse:
        return JSONResponse({"replicas": list(replicas.places.values())}, 200 if replicas.places else 503)

    routes = [Route("/search", search, methods=["POST"]), Route("/health", health)]
    return Starlette(routes=routes, lifespan=lifespan)


def main() -> None:
    parser = search_service.make_parser(__doc__)
    parser.add_argument("--address", default="auto", help="the cluster's (default: this machine's)")
    parser.add_argument("--replicas", type=int, default=2)
    args = parser.parse_args()
    if args.replicas < 1:
        parser.error(f"--replicas is {args.replicas}; it must be 1 or more")
    table = search_service.load_table(parser, args)
    ray.init(address=args.address)
    app = create_app(table, count=args.replicas, engine=args.engine)
    uvicorn.run(app, host=args.host, port=args.port, access_log=False)


if __name__ == "__main__":
    main()
