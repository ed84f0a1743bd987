// Deferred deletion, closing, and the jobs that read and write buffers.
#include <cstring>

#include "rig.h"

namespace gpulane::testing {
namespace {

constexpr uint64_t kThreePieces = 2 * kHostPieceBytes + 100;

bool same(const Bytes& a, const Bytes& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

void overwrite(Bytes& bytes) { std::memset(bytes.data(), 0xee, bytes.size()); }

TEST_SUITE_BEGIN("deletion");

TEST_CASE("a dropped buffer is destroyed once the GPU has passed it, with no further call") {
  Rig rig;
  rig.device->transfers.zeros(MiB);
  CHECK(rig.queue->memory_stats().retiring_bytes == MiB);
  let_threads_run();
  CHECK(rig.gpu.allocated_bytes() == MiB);
  rig.gpu.finish();
  WAIT_UNTIL(rig.gpu.allocated_bytes() == 0);
  CHECK(rig.queue->memory_stats().total_bytes == 0);
}

TEST_CASE("a job that has yet to reach the driver keeps its buffers") {
  Rig rig;
  Bytes data = pattern(64, 1);
  Slice from = rig.upload(data), to = rig.upload(pattern(64, 2));
  rig.fill_driver();
  rig.device->copy(std::exchange(from, {}), to).submit();
  CHECK(rig.queue->memory_stats().buffer_count == 2);
  CHECK(same(rig.read(to), data));
}

TEST_CASE("dropping a buffer does not wait for the driver to destroy it") {
  Rig rig;
  Slice first = rig.upload(pattern(16, 1)), second = rig.upload(pattern(16, 2));
  rig.gpu.destroying.pause();
  CHECK(Caller([&] { first = {}; }).error() == "none");
  rig.gpu.destroying.wait_until_paused();
  CHECK(Caller([&] { rig.read(std::exchange(second, {})); }).error() == "none");
  rig.gpu.destroying.resume();
}

TEST_CASE("an allocation waits for memory that is on its way back") {
  Rig rig({.memory_bytes = 3 * MiB});
  auto allocate = [&] { rig.device->transfers.allocate(2 * MiB, Purpose::buffer); };
  SUBCASE("from the GPU") {
    rig.device->transfers.zeros(2 * MiB);
    Caller caller(allocate);
    WAIT_UNTIL(rig.gpu.allocating.calls() == 3);
    rig.gpu.finish();
    CHECK(caller.error() == "none");
  }
  SUBCASE("from the cleanup thread") {
    rig.gpu.destroying.pause();
    allocate();
    rig.gpu.destroying.wait_until_paused();
    Caller caller(allocate);
    WAIT_UNTIL(rig.gpu.allocating.calls() >= 2);
    let_threads_run();
    rig.gpu.destroying.resume();
    CHECK(caller.error() == "none");
  }
  SUBCASE("from the spare staging buffers") {
    Slice kept = rig.upload(pattern(MiB, 1));
    CHECK(ERROR_OF(allocate()) == "none");
  }
  SUBCASE("and fails if there is none") {
    Slice kept = rig.device->transfers.allocate(2 * MiB, Purpose::buffer);
    CHECK(ERROR_OF(allocate()) == "out_of_memory");
  }
}

TEST_CASE("close() destroys nothing while the GPU or another thread uses it") {
  Rig rig;
  Slice outlives = rig.upload(pattern(16, 1));
  SUBCASE("the GPU") {
    rig.submit("a");
    rig.queue->cleanup.close(20ms);
    CHECK(!rig.gpu.engine_destroyed());
    rig.gpu.finish();
  }
  SUBCASE("a thread") {
    rig.gpu.recording.pause();
    Caller caller([&] { rig.make("a").run(); });
    rig.gpu.recording.wait_until_paused();
    rig.queue->cleanup.close(20ms);
    CHECK(!rig.gpu.engine_destroyed());
    rig.gpu.recording.resume();
    CHECK(caller.error() == "closed");
  }
  WAIT_UNTIL(rig.gpu.engine_destroyed());
}

TEST_CASE("a device that is dropped finishes the work that it accepted, and then closes") {
  Rig rig;
  rig.fill_driver();
  rig.device->transfers.zeros(16);
  rig.device = nullptr;
  rig.gpu.finish(17);
  WAIT_UNTIL(rig.gpu.engine_destroyed());
}

TEST_CASE("close() and Ctrl-C end the wait for a compile, which keeps the engine until it ends") {
  Rig rig;
  Checkpoint compiling;
  compiling.pause();
  auto compile = [&](const EngineUse&) { return compiling.pass(), 0; };
  Caller caller([&] { on_side_thread(*rig.queue, compile); });
  compiling.wait_until_paused();
  SUBCASE("Ctrl-C") {
    set_interrupt_check([] { fail(ErrorKind::argument, "Ctrl-C"); });
    CHECK(caller.error() == "Ctrl-C");
  }
  SUBCASE("close()") {
    rig.queue->cleanup.close({});
    CHECK(caller.error() == "closed");
  }
  rig.queue->cleanup.close(20ms);
  CHECK(!rig.gpu.engine_destroyed());
  compiling.resume();
  WAIT_UNTIL(rig.gpu.engine_destroyed());
}

TEST_SUITE_BEGIN("transfers");

TEST_CASE("a write changes its own bytes and no others, on each kind of memory") {
  for (GpuOptions options : {GpuOptions{}, {.host_visible = true}, {.copy_alignment = 4}}) {
    Rig rig(options);
    Bytes expected = pattern(kThreePieces + 1, 0);
    Slice buffer = rig.upload(expected);
    uint32_t seed = 0;
    for (auto [start, size] : {std::pair<uint64_t, uint64_t>{0, 0},
                               {1, 1},
                               {3, 6},
                               {4, 3},
                               {kThreePieces - 1, 2},
                               {1, kThreePieces - 2}}) {
      Bytes data = pattern(size, ++seed);
      if (size) std::memcpy(&expected[start], data.data(), size);
      rig.gpu.run_freely();
      rig.device->transfers.write(buffer.at(start, size), data, {}, false).submit();
      CHECK(same(rig.read(buffer.at(start, size)), data));
      CHECK(same(rig.read(buffer), expected));
    }
  }
}

TEST_CASE("the host does not touch a buffer ahead of the GPU") {
  Rig rig({.host_visible = true});
  Bytes first = pattern(64, 1), second = pattern(64, 2), out(64);
  Slice from = rig.upload(first), to = rig.upload(Bytes(64));
  SUBCASE("whose copy is in the driver") {}
  SUBCASE("whose copy waits for the driver") { rig.fill_driver(); }
  rig.device->copy(from, to).submit();
  rig.device->transfers.write(from, second, {}, false).submit();
  JobHandle read = rig.device->transfers.read(to, out, {});
  read.start();
  rig.finish_all();
  CHECK(same(out, first));
  CHECK(same(rig.read(from), second));
}

TEST_CASE("a read in place does not wait for background work that never writes its buffer") {
  Rig rig({.host_visible = true});
  Bytes data = pattern(64, 1), out(64);
  Slice buffer = rig.upload(data);
  rig.submit("slice", {.uses = {reads(buffer.storage->id)}, .pieces = 2, .background = true});
  CHECK(Caller([&] { rig.device->transfers.read(buffer, out, {}).run(); }).error() == "none");
  CHECK(same(out, data));
}

TEST_CASE("a read that is withdrawn between its pieces writes nothing more, and holds up no writer") {
  for (size_t finished = 0; finished < 3; ++finished) {
    Rig rig;
    Bytes data = pattern(kThreePieces, 1), out(data.size());
    Slice buffer = rig.upload(data);
    size_t before = rig.gpu.submitted();
    JobHandle read = rig.device->transfers.read(buffer, out, {});
    read.start();
    rig.gpu.finish(finished);
    WAIT_UNTIL(rig.gpu.submitted() - before == std::min<size_t>(finished + 2, 3));
    CHECK(read.withdraw());
    overwrite(out);
    Bytes left = out;
    rig.submit("writer", {.uses = {writes(buffer.storage->id)}});
    WAIT_UNTIL(rig.gpu.order() == "writer");
    rig.finish_all();
    CHECK(same(out, left));
  }
}

TEST_CASE("a write whose caller leaves happens whole or not at all") {
  Rig rig;
  Bytes before = pattern(5 * kHostPieceBytes, 1), after = pattern(before.size(), 2), given = after;
  Slice buffer = rig.upload(before);
  bool begun = false;
  SUBCASE("before its turn") { rig.submit("ahead"); }
  SUBCASE("between its pieces") { begun = true; }
  JobHandle write = rig.device->transfers.write(buffer, given, {}, true);
  write.start();
  if (begun) WAIT_UNTIL(rig.gpu.unfinished() == 2);
  CHECK(write.withdraw() == !begun);
  overwrite(given);
  CHECK(same(rig.read(buffer), begun ? after : before));
}

TEST_CASE("a staging buffer is not used again while the GPU has yet to copy from it") {
  Rig rig;
  Slice buffer = rig.upload(Bytes(128));
  Bytes data = pattern(128, 1);
  for (uint64_t start : {0, 64})
    rig.device->transfers.write(buffer.at(start, 64), std::span(data).subspan(start, 64), {}, false).submit();
  CHECK(same(rig.read(buffer), data));
}

TEST_CASE("a caller who writes far ahead of the GPU waits, so staging memory is bounded") {
  Rig rig;
  Bytes data = pattern(MiB, 1);
  Slice buffer = rig.upload(data);
  std::atomic<int> written = 0;
  Caller caller([&] {
    for (; written < 70; ++written) rig.device->transfers.write(buffer, data, {}, false).submit();
  });
  WAIT_UNTIL(written >= 64);
  let_threads_run();
  CHECK(written == 64);
  rig.gpu.run_freely();
  CHECK(caller.error() == "none");
}

TEST_CASE("a large clear goes in pieces, which other work passes") {
  Rig rig;
  Slice buffer = rig.device->transfers.zeros(4 * rig.queue->piece_bytes);
  rig.submit("small");
  WAIT_UNTIL(rig.gpu.order() == "small");
  CHECK(rig.gpu.submitted() <= 3);
  CHECK(rig.gpu.transfers_in_oldest() == 1);
  CHECK(same(rig.read(buffer), Bytes(buffer.bytes)));
}

TEST_CASE("an upload that runs out of memory part of the way fails alone") {
  Rig rig;
  rig.gpu.run_freely();
  rig.gpu.recording.fail(ErrorKind::out_of_memory, 100, /*skip=*/1);
  CHECK(ERROR_OF(rig.device->transfers.upload(pattern(kThreePieces, 1))) == "out_of_memory");
  CHECK(!rig.queue->state.lost());
}

}  // namespace
}  // namespace gpulane::testing
