// Jobs that fail, and devices that are lost.
#include <list>

#include "rig.h"

namespace gpulane::testing {
namespace {

TEST_SUITE_BEGIN("failures");

TEST_CASE("every waiter wakes when the device is lost or closed") {
  Rig rig;
  auto gate = gate_of(1);
  std::list<Work> jobs;
  jobs.push_back(rig.start("in the driver", {.gate = gate}));
  rig.fill_driver();
  jobs.push_back(rig.start("at the gate", {.uses = {writes(1)}, .gate = gate}));
  jobs.push_back(rig.start("blocked", {.uses = {reads(1)}, .gate = gate}));
  jobs.push_back(rig.start("held back", {.uses = {reads(1)}}));
  jobs.push_back(rig.submit("queued"));
  std::list<Caller> callers;
  for (Work& work : jobs) callers.emplace_back([&] { work.wait({}); });
  callers.emplace_back([&] { make_fence(rig.scheduler, {}).run(); });
  let_threads_run();
  std::string error = "device_lost";
  SUBCASE("lost") { rig.gpu.lose(); }
  SUBCASE("reset") { rig.gpu.skip(); }
  SUBCASE("closed") { rig.queue->cleanup.close({}), error = "closed"; }
  for (Caller& caller : callers) CHECK(caller.error() == error);
  for (Work& work : jobs) WAIT_UNTIL(work.job->releases == 1);
  CHECK(rig.gpu.order() == "in the driver");
  CHECK(ERROR_OF(rig.start("later")) == error);
}

TEST_CASE("work that the GPU skipped in a reset is never reported as done, nor is any after it") {
  Rig rig;
  Work skipped = rig.submit("a"), after = rig.submit("b");
  rig.gpu.skip();
  rig.gpu.finish();
  CHECK_THROWS_WITH(after.wait({}), doctest::Contains("GPU reset"));
  CHECK(!skipped.job->finished());
  rig.gpu.lose();
  CHECK_THROWS_WITH(skipped.poll(Until::finished), doctest::Contains("GPU reset"));
}

TEST_CASE("a job that fails before it is accepted fails alone") {
  Rig rig;
  auto gate = gate_of(1);
  Checkpoint* failing = nullptr;
  SUBCASE("recording") { failing = &rig.gpu.recording; }
  SUBCASE("submitting") { failing = &rig.gpu.submitting; }
  failing->fail(ErrorKind::out_of_memory);
  Work work = rig.make("failed", {.uses = {writes(1)}, .gate = gate});
  CHECK(ERROR_OF(work.run()) == "out_of_memory");
  CHECK(work.job->releases == 1);
  rig.submit("next", {.uses = {reads(1)}, .gate = gate});
  CHECK(rig.finish_all() == "next");
}

TEST_CASE("a loss that one job meets is the whole device's") {
  Rig rig;
  rig.submit("a", {.gate = taken_gate(rig)});
  rig.gpu.submitting.fail(ErrorKind::device_lost);
  rig.gpu.finish();
  WAIT_UNTIL(rig.queue->state.lost());
}

TEST_CASE("a job that must run is tried again when memory is short, after the GPU has drained") {
  Rig rig;
  auto gate = taken_gate(rig);
  rig.submit("ahead");
  Work work = rig.submit("a", {.uses = {writes(1)}, .gate = gate});
  Checkpoint* failing = nullptr;
  SUBCASE("recording") { failing = &rig.gpu.recording; }
  SUBCASE("submitting") { failing = &rig.gpu.submitting; }
  failing->fail(ErrorKind::out_of_memory, 3);
  rig.gpu.finish();
  WAIT_UNTIL(failing->calls() >= 3);
  let_threads_run();
  CHECK(failing->calls() == 3);
  CHECK(rig.finish_all() == "ahead a");
}

TEST_CASE("each piece of a long job has retries of its own") {
  Rig rig;
  Work work =
      rig.submit("a", {.uses = {writes(1)}, .gate = taken_gate(rig), .pieces = 6, .background = true});
  for (size_t piece = 1; piece <= 6; ++piece) {
    rig.gpu.submitting.fail(ErrorKind::out_of_memory);
    rig.gpu.finish();
    WAIT_UNTIL(rig.gpu.submitted() > piece || rig.queue->state.lost());
    REQUIRE(!rig.queue->state.lost());
  }
}

TEST_CASE(
    "an accepted job that cannot run loses the device only if others would read what it did not write") {
  Rig rig;
  bool write = false;
  SUBCASE("it reads") {}
  SUBCASE("it writes") { write = true; }
  Work work = rig.submit("a", {.uses = {{1, write}}, .gate = taken_gate(rig)});
  work.job->preparing.fail(ErrorKind::out_of_memory, 100);
  rig.gpu.finish();
  CHECK(Caller([&] { work.wait({}); }).error() == (write ? "device_lost" : "out_of_memory"));
  CHECK(rig.queue->state.lost() == write);
}

TEST_CASE("a worker's wait that runs out of memory once does not lose the device") {
  Rig rig;
  rig.submit("a", {.gate = taken_gate(rig)});
  int waits = rig.gpu.waiting.calls();
  rig.gpu.waiting.fail(ErrorKind::out_of_memory);
  WAIT_UNTIL(rig.gpu.waiting.calls() > waits + 2 || rig.queue->state.lost());
  REQUIRE(!rig.queue->state.lost());
  CHECK(rig.finish_all() == "a");
}

TEST_CASE("with no thread to be had, a job that must wait fails, and none hangs") {
  Rig rig;
  refuse_threads(true);
  Work work = rig.make("a", {.gate = taken_gate(rig)});
  CHECK(Caller([&] { work.run(); }).error() == "out_of_memory");
  CHECK(rig.finish_all() == "");
}

}  // namespace
}  // namespace gpulane::testing
