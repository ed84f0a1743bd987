// The order in which jobs run.
#include <list>

#include "rig.h"

namespace gpulane::testing {
namespace {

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

}  // namespace
}  // namespace gpulane::testing
