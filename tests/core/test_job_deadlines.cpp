// Jobs that are withdrawn, or whose time is up.
#include "rig.h"

namespace gpulane::testing {
namespace {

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

}  // namespace
}  // namespace gpulane::testing
