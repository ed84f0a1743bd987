// The order of jobs, their deadlines and their failures.
#include <list>

#include "rig.h"

namespace gpulane::testing {
namespace {

// A job that the driver has, and that keeps the one place at a gate until the GPU finishes it.
std::shared_ptr<Gate> taken_gate(Rig& rig) {
  std::shared_ptr<Gate> gate = gate_of(1);
  rig.submit("", {.gate = gate});
  return gate;
}

// Teaches a gate of one place that a job takes `time`.
void serve_some(Rig& rig, const std::shared_ptr<Gate>& gate, Clock::duration time) {
  rig.submit("", {.gate = gate});
  for (int i = 0; i < 4; ++i) rig.submit("", {.gate = gate});
  for (int i = 0; i < 5; ++i) {
    WAIT_UNTIL(rig.gpu.unfinished() == 1);
    advance_clock(time);
    rig.gpu.finish();
  }
  rig.finish_all();
  rig.gpu.hold();
}

std::vector<uint64_t> next_notices(Rig& rig) {
  std::vector<uint64_t> notices;
  auto take = [&](const EngineUse& use) { notices = rig.scheduler->take_notices(use, 2ms); };
  WAIT_UNTIL((rig.queue->use(take), !notices.empty()));
  return notices;
}

TEST_SUITE_BEGIN("order");

TEST_CASE("on an idle device the caller's own thread does everything") {
  Rig rig;
  rig.gpu.run_freely();
  refuse_threads(true);
  for (const char* label : {"a", "b"}) rig.make(label, {.uses = {writes(1)}, .gate = gate_of(1)}).run();
  rig.make("c", {.pieces = 2}).run();
  CHECK(rig.gpu.order() == "a b c1 c2");
}

TEST_CASE("the driver never has more than 16 submissions, and the rest follow in order") {
  Rig rig;
  std::string expected;
  for (int i = 0; i < 40; ++i) {
    rig.submit(concat(i));
    expected += concat(i ? " " : "", i);
  }
  let_threads_run();
  CHECK(rig.gpu.submitted() == 16);
  rig.gpu.finish(3);
  WAIT_UNTIL(rig.gpu.submitted() == 19);  // with no caller waiting
  CHECK(rig.finish_all() == expected);
}

TEST_CASE("threads and tasks pass a gate in the order in which they came") {
  Rig rig;
  auto gate = taken_gate(rig);
  std::list<Caller> threads;
  std::list<Work> tasks;
  for (uint64_t i = 0; i < 3; ++i) {
    threads.emplace_back([&, i] { rig.make(concat("thread", i), {.gate = gate}).run(); });
    WAIT_UNTIL(gate->members() == 2 * i + 2);
    tasks.push_back(rig.start(concat("task", i), {.gate = gate}));
  }
  CHECK(rig.finish_all() == "thread0 task0 thread1 task1 thread2 task2");
}

TEST_CASE("a job that was held back keeps its place ahead of later ones") {
  Rig rig;
  rig.fill_driver();
  Work first = rig.start("first", {.uses = {writes(1)}});
  Work second = rig.start("second", {.uses = {writes(1)}});
  Work third = rig.start("third");
  CHECK(rig.finish_all() == "first second third");
}

TEST_CASE("a small job does not pass a large one at a gate") {
  Rig rig;
  auto gate = gate_of(4);
  rig.submit("holder", {.gate = gate, .weight = 2});
  Work large = rig.start("large", {.gate = gate, .weight = 3});
  Work small = rig.start("small", {.gate = gate});
  let_threads_run();
  CHECK(rig.gpu.order() == "holder");
  CHECK(large.withdraw());
  WAIT_UNTIL(rig.gpu.order() == "holder small");
}

TEST_CASE("a job passes an earlier one unless one of the two writes what the other uses") {
  struct Case {
    Use earlier, later;
    const char* order;
  };
  for (const Case& one : {Case{reads(1), reads(1), "later earlier"},
                          {writes(1), writes(2), "later earlier"},
                          {writes(1), reads(1), "earlier later"},
                          {reads(1), writes(1), "earlier later"},
                          {writes(1), writes(1), "earlier later"}}) {
    Rig rig;
    Work earlier = rig.start("earlier", {.uses = {one.earlier}, .gate = taken_gate(rig)});
    Work later = rig.start("later", {.uses = {one.later}});
    CHECK(rig.finish_all() == one.order);
  }
}

TEST_CASE("a reader does not pass a writer that waits for another reader") {
  Rig rig;
  Work a = rig.start("a", {.uses = {reads(1)}, .gate = taken_gate(rig)});
  Work b = rig.start("b", {.uses = {writes(1)}});
  Work c = rig.start("c", {.uses = {reads(1)}});
  SUBCASE("and follows it") { CHECK(rig.finish_all() == "a b c"); }
  SUBCASE("until the writer is withdrawn") {
    CHECK(b.withdraw());
    WAIT_UNTIL(rig.gpu.order() == "c");
  }
}

TEST_CASE("a blocked job leaves its place at a gate to one that can run") {
  Rig rig;
  auto gate = gate_of(1);
  Work writer = rig.start("writer", {.uses = {writes(1)}, .gate = taken_gate(rig)});
  Work blocked = rig.start("blocked", {.uses = {reads(1)}, .gate = gate});
  Work free = rig.start("free", {.gate = gate});
  CHECK(rig.finish_all() == "free writer blocked");
}

TEST_CASE("no conflicting job gets between the pieces of another") {
  Rig rig;
  rig.fill_driver();
  Work a = rig.start("a", {.uses = {writes(1)}, .pieces = 3});
  Work b = rig.start("b", {.uses = {reads(1)}});
  CHECK(rig.finish_all() == "a1 a2 a3 b");
}

TEST_CASE("a fence waits for the jobs before it and for none after it") {
  Rig rig;
  auto gate = taken_gate(rig);
  rig.submit("before", {.gate = gate});
  JobHandle fence = make_fence(rig.scheduler, {});
  fence.start();
  rig.submit("after", {.gate = gate});
  rig.gpu.finish();
  WAIT_UNTIL(rig.gpu.order() == "before");
  CHECK(!fence.poll(Until::finished));
  rig.gpu.finish();
  WAIT_UNTIL(fence.poll(Until::finished));
}

TEST_CASE("a fence that nobody waits for any more is not kept") {
  Rig rig;
  rig.submit("long");
  std::shared_ptr<Job> fence = Scheduler::make_fence(Deadline(0));
  CHECK(ERROR_OF(JobHandle(rig.scheduler, *rig.scheduler, fence).run()) == "timeout");
  CHECK(fence.use_count() == 1);
}

TEST_CASE("slow jobs hold up no small one, on a few threads") {
  Rig rig;
  int before = threads_started();
  auto gate = gate_of(20);
  rig.submit("", {.gate = gate, .weight = 20});
  std::list<Work> slow;
  for (int i = 0; i < 19; ++i) {
    slow.push_back(rig.start("", {.gate = gate, .heavy = true}));
    slow.back().job->preparing.pause();
  }
  Work small = rig.start("small", {.gate = gate});
  rig.gpu.finish();
  WAIT_UNTIL(rig.gpu.order() == "small");
  CHECK(threads_started() - before <= 5);
  for (Work& work : slow) work.job->preparing.resume();
}

TEST_CASE("a task hears of its own job, before a later one ends") {
  Rig rig;
  Work a = rig.start("a"), b = rig.start("b");
  std::optional<uint64_t> first = a.subscribe(Until::finished), second = b.subscribe(Until::finished);
  rig.gpu.finish();
  CHECK(next_notices(rig) == std::vector{*first});
  rig.gpu.finish();
  CHECK(next_notices(rig) == std::vector{*second});
  CHECK(!a.subscribe(Until::finished));
}

TEST_CASE("a task hears of its job while a worker is stuck in the driver with a later one") {
  Rig rig;
  auto gate = taken_gate(rig);
  Work mine = rig.start("mine");
  rig.submit("later", {.gate = gate});
  rig.gpu.submitting.pause();
  rig.gpu.finish();
  rig.gpu.submitting.wait_until_paused();
  std::optional<uint64_t> notice = mine.subscribe(Until::finished);
  rig.gpu.finish();
  CHECK(next_notices(rig) == std::vector{*notice});
  rig.gpu.submitting.resume();
}

TEST_SUITE_BEGIN("background");

TEST_CASE("normal work waits behind one slice at most") {
  Rig rig;
  rig.submit("slice", {.pieces = 3, .background = true});
  rig.submit("a");
  let_threads_run();
  CHECK(rig.gpu.order() == "slice1 a");
  rig.gpu.finish();
  rig.submit("b");
  let_threads_run();
  CHECK(rig.gpu.order() == "slice1 a b");
  CHECK(rig.finish_all() == "slice1 a b slice2 slice3");
}

TEST_CASE("a background job is not starved") {
  Rig rig;
  Work background = rig.submit("slice", {.pieces = 2, .background = true});
  rig.fill_driver();
  rig.submit("a");
  rig.submit("b");
  WAIT_UNTIL(background.job->preparing.calls() == 2);
  rig.gpu.finish();
  WAIT_UNTIL(rig.gpu.order() == "slice1 a");
  let_threads_run();
  advance_clock(4 * kSliceTime);
  rig.gpu.finish();
  WAIT_UNTIL(rig.gpu.submitted() == 18);
  CHECK(rig.gpu.order() == "slice1 a slice2");
}

TEST_CASE("background jobs take turns") {
  Rig rig;
  Work a = rig.submit("a", {.pieces = 2, .background = true});
  WAIT_UNTIL(a.job->preparing.calls() == 2 && rig.gpu.live_programs() == 2);
  Work b = rig.submit("b", {.pieces = 3, .background = true});
  Work c = rig.submit("c", {.background = true});
  std::string order = rig.finish_all();
  CHECK(order.find("c") < order.find("b2"));
}

TEST_CASE("work that depends on a background job waits for all of it") {
  Rig rig;
  rig.submit("slice", {.uses = {writes(1)}, .pieces = 3, .background = true});
  rig.submit("reader", {.uses = {reads(1)}});
  CHECK(rig.finish_all() == "slice1 slice2 slice3 reader");
}

TEST_SUITE_BEGIN("withdrawal");

TEST_CASE("a withdrawn job never runs, and lets go of everything at once") {
  Rig rig;
  ScriptedJob::Script script{.uses = {writes(1)}, .gate = gate_of(1)};
  std::optional<Work> earlier;
  SUBCASE("blocked") { earlier.emplace(rig.start("", {.uses = {writes(1)}, .gate = taken_gate(rig)})); }
  SUBCASE("at its gate") { script.gate = taken_gate(rig); }
  SUBCASE("held back with a piece") {
    earlier.emplace(rig.start("", {.uses = {writes(1)}, .gate = taken_gate(rig)}));
    script.gate = gate_of(1, Gate::Entry::on_arrival);
  }
  SUBCASE("queued for the driver") { rig.fill_driver(); }
  uint64_t members = script.gate->members();
  Work work = rig.start("withdrawn", script);
  Work next = rig.start("next", script);
  CHECK(work.withdraw());
  CHECK(work.job->releases == 1);
  CHECK(script.gate->members() == members + 1);
  CHECK(work.withdraw());
  CHECK(rig.finish_all() == "next");
  CHECK(work.job->releases == 1);
  WAIT_UNTIL(rig.gpu.live_programs() == 0);
}

TEST_CASE("a job that is withdrawn while a worker prepares it is released only afterwards") {
  Rig rig;
  auto gate = taken_gate(rig);
  Work work = rig.start("withdrawn", {.gate = gate}), next = rig.start("next", {.gate = gate});
  work.job->preparing.pause();
  rig.gpu.finish();
  work.job->preparing.wait_until_paused();
  CHECK(work.withdraw());
  CHECK(work.job->releases == 0);
  work.job->preparing.resume();
  CHECK(rig.finish_all() == "next");
  WAIT_UNTIL(work.job->releases == 1);
}

TEST_CASE("a job cannot be withdrawn once the driver is being given it, and all of it runs") {
  Rig rig;
  Work work = rig.start("a", {.gate = taken_gate(rig), .pieces = 2});
  rig.gpu.submitting.pause();
  rig.gpu.finish();
  rig.gpu.submitting.wait_until_paused();
  CHECK(!work.withdraw());
  CHECK(work.committed());
  rig.gpu.submitting.resume();
  CHECK(rig.finish_all() == "a1 a2");
}

TEST_CASE("dropping a handle withdraws a job, unless its caller was told that it will run") {
  Rig rig;
  rig.fill_driver();
  rig.start("dropped");
  rig.submit("promised", {.timeout_s = 1});
  advance_clock(2s);
  CHECK(rig.finish_all() == "promised");
}

TEST_CASE("a signal ends a wait, and its handler may wait for the same job") {
  Rig rig;
  static Rig* interrupted;
  static Work* awaited;
  Work work = rig.make("a", {.gate = taken_gate(rig)});
  std::tie(interrupted, awaited) = std::pair(&rig, &work);
  SUBCASE("it throws") {
    set_interrupt_check([] { fail(ErrorKind::argument, "Ctrl-C"); });
    CHECK(Caller([&] { work.run(); }).error() == "Ctrl-C");
    set_interrupt_check(nullptr);
    CHECK(rig.finish_all() == "");
  }
  SUBCASE("it waits") {
    set_interrupt_check([] {
      set_interrupt_check(nullptr);
      interrupted->gpu.run_freely();
      awaited->wait({});
    });
    CHECK(Caller([&] { work.run(); }).error() == "none");
    CHECK(rig.gpu.order() == "a");
  }
}

TEST_SUITE_BEGIN("deadlines");

TEST_CASE("a timeout says whether the job runs") {
  Rig rig;
  Work early = rig.make("early", {.timeout_s = 0}), late = rig.make("late", {.timeout_s = 0});
  CHECK(ERROR_OF(early.run()) == "timeout");
  rig.fill_driver();
  CHECK(ERROR_OF(late.run()) == "timeout");
  CHECK(early.committed());
  CHECK(!late.committed());
  CHECK(late.job->releases == 1);
  CHECK(rig.finish_all() == "early");
  CHECK(ERROR_OF(early.wait(Deadline(0))) == "none");
}

TEST_CASE("a job whose time is up is not started, though its caller has not noticed yet") {
  Rig rig;
  ScriptedJob::Script script{.timeout_s = 1};
  int prepared = 0;
  SUBCASE("at a gate") { script.gate = taken_gate(rig); }
  SUBCASE("queued for the driver") { rig.fill_driver(), prepared = 1; }
  Work work = rig.start("late", script);
  advance_clock(1s);
  CHECK(rig.finish_all() == "");
  CHECK(work.job->preparing.calls() == prepared);
  CHECK(ERROR_OF(work.promise()) == "timeout");
  WAIT_UNTIL(work.job->releases == 1);
}

TEST_CASE("a deadline holds while another thread is stuck in the driver") {
  Rig rig;
  Checkpoint* stuck = nullptr;
  std::function<void()> call = [&] { rig.submit(""); };
  SUBCASE("recording") { stuck = &rig.gpu.recording; }
  SUBCASE("submitting") { stuck = &rig.gpu.submitting; }
  SUBCASE("waiting") {
    stuck = &rig.gpu.waiting;
    call = [&] { rig.submit("").poll(Until::finished); };
  }
  SUBCASE("allocating") {
    stuck = &rig.gpu.allocating;
    call = [&] { rig.device->transfers.allocate(16, Purpose::buffer); };
  }
  SUBCASE("destroying") {
    stuck = &rig.gpu.destroying;
    call = [&] { rig.device->transfers.allocate(16, Purpose::buffer); };
  }
  stuck->pause();
  Caller other(call);
  stuck->wait_until_paused();
  Work work = rig.make("a", {.timeout_s = 0.002});
  Caller caller([&] { work.run(); });
  WAIT_UNTIL(work.job->accepted());
  advance_clock(2ms);
  CHECK(caller.error() == "timeout");
  CHECK(work.committed() == (stuck != &rig.gpu.submitting));
  stuck->resume();
}

TEST_CASE("under overload a job that is too late to finish gives way to one that is in time") {
  Rig rig;
  auto gate = gate_of(1);
  serve_some(rig, gate, 10ms);
  rig.submit("", {.gate = gate});
  double first_s = 0.005, second_s = 1;
  std::string order = "second";
  SUBCASE("as here") {}
  SUBCASE("but not if it has time") { first_s = 0.05, order = "first second"; }
  SUBCASE("nor to one that is as late") { second_s = 0.005, order = "first second"; }
  Work first = rig.start("first", {.gate = gate, .timeout_s = first_s});
  Work second = rig.start("second", {.gate = gate, .timeout_s = second_s});
  CHECK(rig.finish_all() == order);
}

TEST_CASE("a long line of late jobs is ended without recursion") {
  Rig rig;
  auto gate = taken_gate(rig);
  std::vector<Work> line;
  for (int i = 0; i < 20000; ++i)
    line.push_back(rig.start("late", {.uses = {writes(1)}, .gate = gate, .timeout_s = 1}));
  rig.submit("last", {.uses = {reads(1)}});
  advance_clock(1s);
  CHECK(rig.finish_all() == "last");
}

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
