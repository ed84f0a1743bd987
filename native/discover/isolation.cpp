#include "discover/isolation.h"

#include <atomic>
#include <memory>

#include "base/error.h"
#include "base/process.h"
#include "discover/probes.h"
#include "discover/wire.h"

namespace gpulane::discover {
namespace {

// Never freed: a probe's thread may outlive static destructors.
std::atomic<const std::vector<std::string>*> child_command;

}  // namespace

void set_child_command(std::vector<std::string> command) {
  child_command = std::make_unique<std::vector<std::string>>(std::move(command)).release();
}

bool can_isolate() { return child_command != nullptr; }

ProbeResult scan_in_child(std::string_view probe, Clock::time_point deadline,
                          std::span<const std::string> load_first) {
  if (!can_isolate()) return no_gpus("error", "No child process can be started.");
  std::vector<std::string> command = *child_command;
  command.emplace_back(probe);
  command.insert(command.end(), load_first.begin(), load_first.end());
  ChildResult child =
      run_child(command, deadline, [](std::string_view output) { return decode(output).has_value(); });
  switch (child.end) {
    case ChildResult::End::answered:
      return *decode(child.text);
    case ChildResult::End::timed_out:
      return no_gpus("timeout", "");
    case ChildResult::End::died: {
      ProbeResult result =
          no_gpus("error", concat("The probe crashed in its child process (", child.text, ")."),
                  "Reinstall the driver, or update it.");
      result.crashed = true;
      return result;
    }
    case ChildResult::End::not_started:
      break;
  }
  return no_gpus("error", concat("The probe's child process did not start: ", child.text, "."),
                 concat("Check that this process may run ", quote(command[0]), "."));
}

std::string answer_parent(std::string_view name) {
  Sources sources = Settings::from_environment().sources;
  // The parent applies these, so a runtime that follows them must not.
  for (const char* variable : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}) {
    set_env(variable, std::nullopt);
  }
  if (name == kCudaOrder.name) return encode(scan_here(kCudaOrder, sources));
  for (const Probe& probe : probes()) {
    if (name != probe.name) continue;
    ProbeResult result = scan_here(probe, sources);
    for (Gpu& gpu : result.gpus) {  // the parent cannot ask later
      if (gpu.read_activity) gpu.activity = gpu.read_activity();
    }
    return encode(std::move(result));
  }
  fail(ErrorKind::argument, "There is no probe named ", quote(name), ".");
}

ProbeResult scan_here(const Probe& probe, const Sources& sources) {
  try {
    return probe.scan(sources);
  } catch (const std::exception& error) {
    return no_gpus("error", concat("The probe failed: ", quote(error.what()), "."));
  }
}

}  // namespace gpulane::discover
