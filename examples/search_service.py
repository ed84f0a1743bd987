"""An HTTP service: top-k cosine similarity over an embedding table that stays on the GPU.

    pip install starlette uvicorn
    python examples/search_service.py [TABLE.npy] --port 8000 --workers 4
    curl localhost:8000/search -d '{"vector": [0.1, 0.7, ...], "k": 5}'

The graph is recorded once. Each request is one submission, awaited without blocking the event loop.
With several workers, the first process uploads the table and they all attach to that one copy.
"""

import argparse
import contextlib
import json
import os
import pickle
from collections.abc import AsyncIterator
from pathlib import Path

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import gpulane

MAX_K = 32
BLOCK = 256
TIMEOUT_S = 30.0
MAX_BODY_BYTES = 1 << 20
HANDLE_VARIABLE = "SEARCH_SERVICE_TABLE"

HIT = np.dtype([("score", np.float32), ("row", np.uint32)])
WGSL = """
override BLOCK: u32;
override MAX_K: u32;
struct Hit { score: f32, row: u32 }

// Stored by column, so that neighbouring threads read neighbouring numbers.
@group(0) @binding(0) var<storage, read> columns: array<f32>;
@group(0) @binding(1) var<storage, read> query: array<f32>;
@group(0) @binding(2) var<storage, read> candidates: array<Hit>;
@group(0) @binding(3) var<storage, read_write> hits: array<Hit>;

@compute @workgroup_size(BLOCK)
fn score(@builtin(global_invocation_id) id: vec3u) {
  let rows = arrayLength(&hits);
  if id.x >= rows { return; }
  var sum = 0.0;
  for (var i = 0u; i < arrayLength(&query); i++) { sum += columns[i * rows + id.x] * query[i]; }
  hits[id.x] = Hit(sum, id.x);
}

var<workgroup> scores: array<f32, BLOCK>;

// Keeps the best MAX_K of each block, in order. A candidate's place is the number that beat it.
@compute @workgroup_size(BLOCK)
fn keep_best(@builtin(workgroup_id) block: vec3u, @builtin(local_invocation_index) me: u32) {
  let index = block.x * BLOCK + me;
  var mine = Hit(-2.0, 0);  // below any cosine
  if index < arrayLength(&candidates) { mine = candidates[index]; }
  scores[me] = mine.score;
  workgroupBarrier();
  var place = 0u;
  for (var other = 0u; other < BLOCK; other++) {
    place += u32(scores[other] > mine.score || (scores[other] == mine.score && other < me));
  }
  if place < MAX_K { hits[block.x * MAX_K + place] = mine; }
}
"""


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector scaled to length 1, as float32. A zero vector stays zero."""
    if not np.isfinite(vectors).all():
        raise ValueError("every number must be finite")
    scaled = vectors / np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-30)
    return (scaled / np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1e-30)).astype(np.float32)


def upload_columns(dev: gpulane.Device, table: np.ndarray, *, shareable: bool = False) -> gpulane.Buffer:
    return dev.upload(unit(table).T, shareable=shareable)


def build_search(dev: gpulane.Device, table: np.ndarray | gpulane.BufferHandle) -> gpulane.Graph:
    """A graph from a unit "query" to its MAX_K best "hits"."""
    constants = {"BLOCK": BLOCK, "MAX_K": MAX_K}
    score, keep_best = (dev.kernel(WGSL, entry=name, constants=constants) for name in ("score", "keep_best"))
    columns = dev.attach(table) if isinstance(table, gpulane.BufferHandle) else upload_columns(dev, table)
    width, rows = columns.shape
    rec = dev.recorder()
    query, hits = rec.input("query", (width,), np.float32), rec.scratch((rows,), HIT, zero=False)
    rec.dispatch(score, {"columns": columns, "query": query, "hits": hits}, threads=rows)
    while (blocks := -(-len(hits) // BLOCK)) > 1:
        candidates, hits = hits, rec.scratch((blocks * MAX_K,), HIT, zero=False)
        rec.dispatch(keep_best, {"candidates": candidates, "hits": hits}, workgroups=blocks)
    rec.dispatch(keep_best, {"candidates": hits, "hits": rec.output("hits", (MAX_K,), HIT)}, workgroups=1)
    return rec.build(max_in_flight=4)


async def read_query(request: Request, width: int) -> tuple[np.ndarray, int]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise ValueError(f"the body must be at most {MAX_BODY_BYTES} bytes")
    fields = json.loads(body)
    vector, k = (fields.get("vector"), fields.get("k", 10)) if isinstance(fields, dict) else (None, None)
    if not (isinstance(vector, list) and len(vector) == width and {*map(type, vector)} <= {int, float}):
        raise ValueError(f'"vector" must be a list of {width} numbers')
    if type(k) is not int or not 1 <= k <= MAX_K:
        raise ValueError(f'"k" must be a whole number from 1 to {MAX_K}')
    return unit(np.array(vector, np.float64)), k


def create_app(table: np.ndarray | gpulane.BufferHandle, *, engine: str = "auto") -> Starlette:
    """`table` is an array of rows, or the handle of the columns that another process has uploaded."""
    shared = isinstance(table, gpulane.BufferHandle)
    rows, width = table.shape[::-1] if shared else table.shape

    # The device opens in the worker, after any fork().
    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[dict[str, object]]:
        with gpulane.Device(table.gpu_id if shared else None, engine=engine) as dev:
            yield {"graph": build_search(dev, table)}

    async def search(request: Request) -> JSONResponse:
        try:
            query, k = await read_query(request, width)
        except (ValueError, OverflowError, RecursionError) as error:
            return JSONResponse({"error": str(error)}, 400)
        outputs = await request.state.graph.run_async({"query": query}, timeout_s=TIMEOUT_S)
        hits = outputs["hits"][: min(k, rows)].tolist()
        return JSONResponse({"hits": [{"row": row, "score": score} for score, row in hits]})

    async def health(request: Request) -> JSONResponse:
        """A real request, so that a lost device fails it and the supervisor restarts the service."""
        graph = request.state.graph
        await graph.run_async({"query": np.zeros(width, np.float32)}, timeout_s=TIMEOUT_S)
        adapter = graph.device.adapter.name
        return JSONResponse({"adapter": adapter, "rows": rows, "width": width, "worker": os.getpid()})

    async def unavailable(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 503)

    return Starlette(
        routes=[Route("/search", search, methods=["POST"]), Route("/health", health)],
        exception_handlers={gpulane.WaitTimeoutError: unavailable, gpulane.DeviceLostError: unavailable},
        lifespan=lifespan,
    )


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "table", nargs="?", help="a .npy file with one embedding a row (default: random ones)"
    )
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    parser.add_argument("--engine", default="auto")
    return parser


def load_table(parser: argparse.ArgumentParser, args: argparse.Namespace) -> np.ndarray:
    try:
        table = np.load(args.table) if args.table else np.random.default_rng(0).normal(size=(20_000, 64))
        table = np.asarray(table, np.float32)
    except (OSError, EOFError, ValueError, TypeError) as error:
        parser.error(f"cannot read {args.table}: {error}")
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        parser.error(f"{args.table} must hold rows of finite numbers; its shape is {table.shape}")
    return table


def create_worker_app() -> Starlette:
    """Uvicorn calls this in each worker, and again in any that it starts in place of one that died."""
    return create_app(pickle.loads(bytes.fromhex(os.environ[HANDLE_VARIABLE])), engine="vulkan")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--workers", type=int, default=1, help="processes, which share one copy of the table")
    args = parser.parse_args()
    table = load_table(parser, args)
    options = {"host": args.host, "port": args.port, "access_log": False}
    if args.workers <= 1:
        uvicorn.run(create_app(table, engine=args.engine), **options)
        return
    with gpulane.Device(engine=args.engine) as dev:
        try:
            columns = upload_columns(dev, table, shareable=True)
        except gpulane.UnsupportedError as error:
            parser.error(f"--workers needs shared memory. {error}")
        del table
        os.environ[HANDLE_VARIABLE] = pickle.dumps(columns.share()).hex()
        uvicorn.run(f"{Path(__file__).stem}:create_worker_app", factory=True, workers=args.workers, **options)


if __name__ == "__main__":
    main()
