// Requests, their slots and their slices, on graphs of copies.
#include <list>
#include <random>

#include "rig.h"
#include "runtime/graph/recorder.h"

namespace gpulane::testing {
namespace {

constexpr uint64_t kBytes = 64;

// A graph that hands its input to its output along a chain of copies.
std::shared_ptr<Graph> chain(Rig& rig, const GraphOptions& options = {}, int copies = 1,
                             uint64_t bytes = kBytes) {
  Recorder recorder(rig.device);
  Slice last = recorder.add_port({.kind = Port::Kind::input, .name = "x", .bytes = bytes});
  for (int i = 1; i <= copies; ++i) {
    Slice next = recorder.add_port(i == copies ? Port{.kind = Port::Kind::output, .name = "y", .bytes = bytes}
                                               : Port{.bytes = bytes});
    recorder.copy(std::exchange(last, next), next);
  }
  return recorder.build(options);
}

template <class... Arguments>
std::shared_ptr<Graph> ready_chain(Rig& rig, const GraphOptions& options, Arguments... arguments) {
  rig.gpu.run_freely();
  std::shared_ptr<Graph> graph = chain(rig, options, arguments...);
  rig.gpu.hold();
  return graph;
}

// A request with its arrays.
struct Echo {
  Echo(Graph& graph, uint32_t seed, uint64_t bytes = kBytes)
      : expected(pattern(bytes, seed)), x(expected), y(bytes), handle(graph.request({{&input, 1}}, 0, {})) {}

  // As a task does. Its caller may then use the input for something else.
  Echo& start() {
    handle.start();
    x.assign(x.size(), std::byte{0xee});
    return *this;
  }
  bool answers() {
    MUST(Caller([&] { handle.wait({}, {&output, 1}); }).error() == "none");
    return y == expected;
  }

  Bytes expected, x, y;
  std::span<const std::byte> input = x;
  std::span<std::byte> output = y;
  JobHandle handle;
};

// Runs one background request on a GPU that takes `each` for a copy. Returns how many copies each slice had.
std::vector<size_t> slices_of(Rig& rig, Graph& graph, size_t copies, Clock::duration each) {
  Echo echo(graph, 1);
  echo.start();
  std::vector<size_t> slices;
  for (size_t done = 0; done < copies; done += slices.back()) {
    slices.push_back(rig.gpu.transfers_in_oldest());
    // The next slice is cut while this one runs.
    WAIT_UNTIL(done + slices.back() == copies || rig.gpu.live_programs() == 2);
    advance_clock(slices.back() * each);
    rig.gpu.finish();
  }
  CHECK(echo.answers());
  return slices;
}

TEST_SUITE_BEGIN("requests");

TEST_CASE("results that nobody has collected leave their slot, and are right in any order") {
  Rig rig;
  uint64_t bytes = kBytes;
  SUBCASE("small") {}
  SUBCASE("so large that a worker moves them") { bytes = MiB; }
  auto graph = ready_chain(rig, {.max_in_flight = 2}, 2, bytes);
  std::list<Echo> requests;
  for (uint32_t i = 0; i < 5; ++i) requests.emplace_front(*graph, i, bytes).start();
  CHECK(rig.gpu.unfinished() == 2);
  rig.finish_all();
  for (Echo& echo : requests) CHECK(echo.answers());
}

TEST_CASE("a waiter that is slow to wake finds its results delivered, even if its time is up by then") {
  Rig rig;
  auto graph = ready_chain(rig, {.max_in_flight = 1});
  Echo slow(*graph, 1), next(*graph, 2);
  slow.start();
  static Checkpoint* asleep;
  Checkpoint checkpoint;
  (asleep = &checkpoint)->pause();
  set_interrupt_check([] {
    set_interrupt_check(nullptr);
    asleep->pass();
  });
  Caller waiter([&] { slow.handle.wait({}, {&slow.output, 1}); });
  checkpoint.wait_until_paused();
  rig.gpu.run_freely();
  CHECK(next.start().answers());
  CHECK(slow.y == slow.expected);
  checkpoint.fail(ErrorKind::timeout);
  checkpoint.resume();
  CHECK(waiter.error() == "none");
}

TEST_CASE("a wait that has timed out gets nothing written to it later") {
  Rig rig;
  auto graph = ready_chain(rig, {.max_in_flight = 1});
  Echo first(*graph, 1), next(*graph, 2);
  CHECK(ERROR_OF(first.start().handle.wait(Deadline(0), {&first.output, 1})) == "timeout");
  rig.gpu.run_freely();
  CHECK(next.start().answers());
  CHECK(first.y == Bytes(kBytes));
  CHECK(first.answers());
}

TEST_CASE("a request that is withdrawn or dropped gives up its slot") {
  Rig rig;
  auto graph = ready_chain(rig, {.max_in_flight = 1});
  SUBCASE("before the driver has it") { rig.fill_driver(); }
  SUBCASE("in the driver") {}
  Echo(*graph, 1).start();
  Echo next(*graph, 2);
  next.start();
  rig.gpu.run_freely();
  CHECK(next.answers());
}

TEST_CASE("a graph that is dropped runs its accepted requests, and then gives its memory back") {
  Rig rig;
  auto graph = ready_chain(rig, {.max_in_flight = 1}, 3);
  size_t before = rig.gpu.submitted();
  for (uint32_t i = 0; i < 3; ++i) Echo(*graph, i).start().handle.promise();
  graph = nullptr;
  rig.finish_all();
  CHECK(rig.gpu.submitted() - before == 3);
  WAIT_UNTIL(rig.gpu.allocated_bytes() == 0 && rig.gpu.live_programs() == 0);
}

TEST_CASE("build() waits for its own setup, but for nobody's kernel") {
  Rig rig;
  auto build = [&] { chain(rig, {}, 2, 3 * rig.queue->piece_bytes); };
  SUBCASE("on an idle device") {
    Caller builder(build);
    WAIT_UNTIL(rig.gpu.unfinished() > 0);
    let_threads_run();
    CHECK(!builder.done());
    rig.gpu.run_freely();
    CHECK(builder.error() == "none");
  }
  SUBCASE("that came first") {
    rig.submit("kernel");
    CHECK(Caller(build).error() == "none");
  }
  SUBCASE("that gets between the pieces of the setup") {
    static std::atomic<bool> waiting;
    waiting = false;
    Caller builder(build);
    // The last thing that is recorded before the wait is the first piece of the frames' setup.
    WAIT_UNTIL(rig.gpu.recording.calls() >= 5);
    set_interrupt_check([] { waiting = true; });
    WAIT_UNTIL(waiting);
    rig.submit("kernel");
    CHECK(builder.error() == "none");
  }
}

TEST_CASE("threads that mix requests, writes and withdrawals each get their own answers") {
  for (bool host_visible : {false, true}) {
    Rig rig({.host_visible = host_visible});
    std::shared_ptr<Graph> graphs[] = {ready_chain(rig, {}, 2), ready_chain(rig, {.background = true}, 3)};
    Transfers& transfers = rig.device->transfers;
    Slice shared = rig.upload(Bytes(4 * kBytes));
    auto mix = [&](uint32_t thread) {
      std::mt19937 random(thread);
      Slice mine = shared.at(thread * kBytes, kBytes);
      Bytes expected(kBytes), out(kBytes);
      for (int round = 0; round < 40; ++round) {
        Echo echo(*graphs[random() % 2], static_cast<uint32_t>(random()));
        echo.start();
        JobHandle write = transfers.write(mine, echo.expected, {}, true);
        write.start();
        if (random() % 2) write.promise();
        if (!write.withdraw()) expected = echo.expected;
        bool withdrawn = random() % 2 && echo.handle.withdraw();
        transfers.read(mine, out, {}).run();
        MUST(out == expected && (withdrawn || echo.answers()));
      }
    };
    std::list<Caller> callers;
    for (uint32_t thread = 0; thread < 4; ++thread) callers.emplace_back([&, thread] { mix(thread); });
    auto run_the_gpu = [&] {
      rig.gpu.finish(rig.gpu.unfinished());
      return std::all_of(callers.begin(), callers.end(), std::mem_fn(&Caller::done));
    };
    WAIT_UNTIL(run_the_gpu());
    for (Caller& caller : callers) CHECK(caller.error() == "none");
  }
}

TEST_SUITE_BEGIN("slices");

TEST_CASE("slices start with one command, and come to take about kSliceTime") {
  Rig rig;
  auto graph = ready_chain(rig, {.background = true}, 60);
  Clock::duration each = kSliceTime / 10 - 1us;
  std::vector<size_t> first = slices_of(rig, *graph, 60, each);
  CHECK(first.front() == 1);
  CHECK(std::ranges::max(first) == 10);
  CHECK(slices_of(rig, *graph, 60, each) == std::vector<size_t>(6, 10));

  SUBCASE("and shrink within a request that turns out slower") {
    std::vector<size_t> slower = slices_of(rig, *graph, 60, 5 * each);
    CHECK(*std::max_element(slower.begin() + 2, slower.end()) == 2);
  }
}

TEST_CASE("a command that takes longer than a slice goes alone") {
  Rig rig;
  auto graph = ready_chain(rig, {.background = true}, 5);
  for (int i = 0; i < 2; ++i) CHECK(slices_of(rig, *graph, 5, 3 * kSliceTime) == std::vector<size_t>(5, 1));
}

TEST_CASE("a slice that could not be recorded is cut again") {
  Rig rig;
  auto graph = ready_chain(rig, {.background = true}, 20);
  Clock::duration each = kSliceTime / 10 - 1us;
  slices_of(rig, *graph, 20, each);
  Echo echo(*graph, 1);
  rig.gpu.recording.fail(ErrorKind::out_of_memory, 1, /*skip=*/1);
  echo.start();
  WAIT_UNTIL(rig.gpu.recording.failures_left() == 0);
  advance_clock(20 * each);  // twice as slow as before, so the second slice is cut shorter this time
  rig.gpu.finish();
  // Had the first cut been kept, each of these times would be put down to the wrong commands.
  for (int slowness : {1, 4}) {
    REQUIRE(rig.gpu.transfers_in_oldest() == 5);
    advance_clock(5 * slowness * each);
    rig.gpu.finish();
  }
  CHECK(echo.answers());
  CHECK(slices_of(rig, *graph, 20, each) == std::vector<size_t>{5, 5, 6, 2, 2});
}

TEST_CASE("a background request that fails part of the way, and writes only scratch, fails alone") {
  Rig rig;
  auto graph = ready_chain(rig, {.background = true}, 5);
  rig.gpu.run_freely();
  rig.gpu.recording.fail(ErrorKind::out_of_memory, 100, /*skip=*/1);
  Echo failed(*graph, 1);
  REQUIRE(ERROR_OF(failed.handle.run({&failed.output, 1})) == "out_of_memory");
  rig.gpu.recording.fail(ErrorKind::out_of_memory, 0);
  CHECK(Echo(*graph, 2).start().answers());
}

}  // namespace
}  // namespace gpulane::testing
