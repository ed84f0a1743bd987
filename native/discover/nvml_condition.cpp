// An NVIDIA card's health and modes. Corrected errors, errors from before the driver was loaded, and rows
// that have been remapped say nothing against a card.
#include "base/text.h"
#include "discover/nvml_library.h"

namespace gpulane::discover::nvml {
namespace {

constexpr const char* kReset = "Stop its processes, and reset the GPU (`nvidia-smi --gpu-reset`) or reboot.";

class ConditionReader {
 public:
  ConditionReader(const Library& library, Device card)
      : card_(card),
        ecc_errors_(library, "nvmlDeviceGetTotalEccErrors"),
        remapped_rows_(library, "nvmlDeviceGetRemappedRows"),
        retirement_pending_(library, "nvmlDeviceGetRetiredPagesPendingStatus"),
        field_values_(library, "nvmlDeviceGetFieldValues"),
        compute_mode_(library, "nvmlDeviceGetComputeMode"),
        mig_mode_(library, "nvmlDeviceGetMigMode"),
        most_slices_(library, "nvmlDeviceGetMaxMigDeviceCount"),
        slice_(library, "nvmlDeviceGetMigDeviceHandleByIndex"),
        uuid_(library, "nvmlDeviceGetUUID"),
        process_name_(library, "nvmlSystemGetProcessName"),
        processes_(library, "nvmlDeviceGetComputeRunningProcesses") {}

  Condition operator()() const {
    Condition condition;
    read_memory_errors(condition);
    read_recovery_action(condition);
    unsigned mig = 0, pending = 0;
    if (answered(mig_mode_(card_, &mig, &pending), condition) && mig == kMigEnabled) {
      condition.layout = slice_names();
    } else {
      read_compute_mode(condition);
    }
    return condition;
  }

 private:
  static bool answered(Code code, Condition& condition) {
    condition.lost |= is_lost(code);
    return code == kSuccess;
  }

  void read_memory_errors(Condition& condition) const {
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    if (answered(remapped_rows_(card_, &corrected, &uncorrected, &pending, &failed), condition)) {
      condition.report(Health::ok);
      if (failed) {
        condition.report(Health::failed, "A row remap has failed, so a faulty row of its memory is in use.",
                         "Run NVIDIA's field diagnostic; the card probably needs replacing.");
      }
      if (pending) condition.report(Health::degraded, "A row remap is waiting for a reset.", kReset);
    } else if (answered(retirement_pending_(card_, &pending), condition)) {  // before Ampere
      condition.report(Health::ok);
      if (pending) condition.report(Health::degraded, "A faulty page is waiting to be retired.", kReset);
    }
    unsigned long long count = 0;
    if (answered(ecc_errors_(card_, kUncorrected, kSinceDriverLoad, &count), condition) &&
        count != kNotAvailable) {
      condition.report(Health::ok);
      if (count) condition.report(Health::failed, uncorrectable_errors(count), kReset);
    }
  }

  void read_recovery_action(Condition& condition) const {
    FieldValue field{.id = kRecoveryActionField, .code = kNotSupported};
    if (field_values_(card_, 1, &field) != kSuccess || field.code != kSuccess) return;
    switch (field.value) {
      case kNoRecovery:
        return condition.report(Health::ok);
      case kResetGpu:
      case kResetBus:
        return condition.report(Health::failed, "Its driver asks for a reset.", kReset);
      case kRebootNode:
      case kRebootSystem:
        return condition.report(Health::failed, "Its driver asks for a reboot.", "Reboot the machine.");
      default:  // it still computes, with less than all of its memory or its links
        return condition.report(Health::degraded, "Its driver asks for it to be drained and recovered.",
                                "See 'GPU Recovery Action' in `nvidia-smi -q`.");
    }
  }

  void read_compute_mode(Condition& condition) const {
    unsigned mode = 0;
    if (!answered(compute_mode_(card_, &mode), condition)) return;
    condition.compute_mode = mode == kComputeDefault      ? ComputeMode::shared
                             : mode == kComputeProhibited ? ComputeMode::prohibited
                                                          : ComputeMode::exclusive_process;
    if (condition.compute_mode != ComputeMode::exclusive_process) return;
    std::vector<Process> processes;
    processes_.add(card_, processes);
    for (const Process& process : processes) {
      // An MPS server holds the card on behalf of any number of clients.
      std::array<char, 256> name{};
      process_name_(process.pid, name.data(), static_cast<unsigned>(name.size()));
      if (from_buffer(name).ends_with("nvidia-cuda-mps-server")) return condition.holders.clear();
      condition.holders.push_back(process.pid);
    }
  }

  std::string slice_names() const {
    std::string names = "MIG:";
    unsigned count = 0;
    most_slices_(card_, &count);
    for (unsigned index = 0; index < std::min(count, kMostDevices); ++index) {
      Device slice = nullptr;
      if (slice_(card_, index, &slice) != kSuccess) continue;
      std::array<char, kTextSize> uuid{};
      uuid_(slice, uuid.data(), kTextSize);
      names += concat(" ", index, "=", from_buffer(uuid));
    }
    return names;
  }

  Device card_;
  Function<Device, unsigned, unsigned, unsigned long long*> ecc_errors_;
  Function<Device, unsigned*, unsigned*, unsigned*, unsigned*> remapped_rows_;
  Function<Device, unsigned*> retirement_pending_;
  Function<Device, int, FieldValue*> field_values_;
  Function<Device, unsigned*> compute_mode_;
  Function<Device, unsigned*, unsigned*> mig_mode_;
  Function<Device, unsigned*> most_slices_;
  Function<Device, unsigned, Device*> slice_;
  Function<Device, char*, unsigned> uuid_;
  Function<unsigned, char*, unsigned> process_name_;
  ProcessLister processes_;
};

}  // namespace

std::function<Condition()> condition_reader(const Library& library, Device card) {
  return ConditionReader(library, card);
}

}  // namespace gpulane::discover::nvml
