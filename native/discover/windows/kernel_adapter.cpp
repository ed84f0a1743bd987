// The display kernel's D3DKMT calls. MinGW has no header for them, so these follow d3dkmthk.h.
// The tests answer them with structs that are generated from that header.
#include "base/library.h"
#include "discover/parse.h"
#include "discover/windows/probes.h"

namespace gpulane::discover {
namespace {

struct OpenFromLuid {
  uint32_t luid_low, luid_high, adapter;
};

enum class Question : uint32_t { address = 6, type = 15, performance = 62 };

struct Query {
  uint32_t adapter;
  Question question;
  void* answer;
  uint32_t answer_bytes;
};

struct Address {
  uint32_t segment_and_bus, device, function;
};

struct Performance {
  uint32_t physical_adapter;
  alignas(8) uint64_t clocks_and_bandwidths[5];
  uint32_t fan_rpm, power_permille, decicelsius;
  uint8_t power_state_override;
};
static_assert(sizeof(Performance) == 64);

constexpr uint32_t kSoftware = 1 << 2, kHybridDiscrete = 1 << 4, kHybridIntegrated = 1 << 5;
constexpr uint32_t kIndirectDisplay = 1 << 6, kParavirtualized = 1 << 7;

class OpenAdapter {
 public:
  explicit OpenAdapter(uint64_t luid) {
    std::optional<Library> gdi = Library::open("gdi32.dll");
    if (!gdi) return;
    auto open = gdi->find<int32_t (*)(OpenFromLuid*)>("D3DKMTOpenAdapterFromLuid");
    query_ = gdi->find<decltype(query_)>("D3DKMTQueryAdapterInfo");
    close_ = gdi->find<decltype(close_)>("D3DKMTCloseAdapter");
    OpenFromLuid opened{static_cast<uint32_t>(luid), static_cast<uint32_t>(luid >> 32)};
    if (open && query_ && close_ && open(&opened) == 0) handle_ = opened.adapter;
  }
  OpenAdapter(const OpenAdapter&) = delete;
  ~OpenAdapter() {
    if (handle_) close_(&*handle_);
  }

  template <class Answer>
  bool ask(Question question, Answer& answer) const {
    Query request{handle_.value_or(0), question, &answer, sizeof answer};
    return handle_ && query_(&request) == 0;
  }

 private:
  int32_t (*query_)(const Query*) = nullptr;
  int32_t (*close_)(const uint32_t*) = nullptr;
  std::optional<uint32_t> handle_;
};

}  // namespace

std::optional<double> read_temperature(uint64_t luid) {
  Performance now{};
  if (!OpenAdapter(luid).ask(Question::performance, now) || now.decicelsius == 0) return {};
  return now.decicelsius / 10.0;
}

KernelAdapter read_kernel_adapter(uint64_t luid) {
  OpenAdapter opened(luid);
  uint32_t type = 0;
  if (!opened.ask(Question::type, type)) type = 0;
  Address at{};
  // An adapter that is not on the bus gives all ones, or all zeros, which is the host bridge's address.
  bool on_bus = opened.ask(Question::address, at) && !(type & kParavirtualized) &&
                at.segment_and_bus < 1 << 24 && at.device < 32 && at.function < 8 &&
                (at.segment_and_bus || at.device || at.function);

  KernelAdapter adapter{.software = (type & kSoftware) != 0, .indirect = (type & kIndirectDisplay) != 0};
  if (on_bus) {
    adapter.pci_address =
        pci_address(at.segment_and_bus >> 8, at.segment_and_bus & 0xff, at.device, at.function);
  }
  if (type & (kHybridDiscrete | kHybridIntegrated)) adapter.integrated = (type & kHybridIntegrated) != 0;
  return adapter;
}

}  // namespace gpulane::discover
