// Every vendor's GPUs, through DXGI. No Direct3D device is made, so no GPU is woken.
#include "base/win32.h"
// After windows.h.
#include <dxgi1_4.h>
#include <wrl/client.h>

#include "base/library.h"
#include "base/text.h"
#include "discover/catalog.h"
#include "discover/parse.h"
#include "discover/windows/probes.h"

namespace gpulane::discover {
namespace {

using Microsoft::WRL::ComPtr;

constexpr UINT kMostAdapters = 1024;
constexpr UINT kMicrosoft = 0x1414;  // its software renderer and its virtual displays
constexpr UINT kQualcommByAcpi = 0x4d4f4351, kQualcomm = 0x5143;

// The budget is what Windows lets this process keep in the GPU's memory, given what the others use.
struct BudgetReader {
  ComPtr<IDXGIAdapter3> adapter;
  Bytes total;

  Memory operator()() const {
    DXGI_QUERY_VIDEO_MEMORY_INFO local{};
    HRESULT result = adapter->QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &local);
    if (result == DXGI_ERROR_DEVICE_REMOVED) return {.total = total, .lost = true};
    if (FAILED(result)) return {.total = total, .failed = true};
    Memory memory{total, less_or_zero(local.Budget, local.CurrentUsage)};
    cap(memory.free, total);
    return memory;
  }
};

// With unified memory everything is local, so there is no other budget.
std::optional<bool> has_unified_memory(IDXGIAdapter3& adapter) {
  DXGI_QUERY_VIDEO_MEMORY_INFO local{}, remote{};
  if (FAILED(adapter.QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &local)) || !local.Budget ||
      FAILED(adapter.QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_NON_LOCAL, &remote))) {
    return {};
  }
  return remote.Budget == 0;
}

void read_memory(const ComPtr<IDXGIAdapter1>& adapter, const DXGI_ADAPTER_DESC1& about, Gpu& gpu) {
  ComPtr<IDXGIAdapter3> newer;
  if (SUCCEEDED(adapter.As(&newer)) && !gpu.integrated) gpu.integrated = has_unified_memory(*newer.Get());
  // An integrated GPU has memory set aside at boot, and a share of the host's. The larger one counts.
  uint64_t total = uint64_t{about.DedicatedVideoMemory} + about.DedicatedSystemMemory;
  if (gpu.integrated == true && about.SharedSystemMemory > total) {
    total = about.SharedSystemMemory;
    gpu.sharing = Sharing::pool;
  }
  if (total) gpu.memory.total = total;
  if (!newer) return;
  gpu.read_memory = BudgetReader{newer, gpu.memory.total};
  gpu.memory = gpu.read_memory();
}

std::string driver_version(IDXGIAdapter1& adapter) {
  LARGE_INTEGER version{};
  if (FAILED(adapter.CheckInterfaceSupport(__uuidof(IDXGIDevice), &version)) || !version.QuadPart) return "";
  auto part = [&](int shift) { return static_cast<uint64_t>(version.QuadPart) >> shift & 0xffff; };
  return concat(part(48), ".", part(32), ".", part(16), ".", part(0));
}

// Nothing for an adapter that is no GPU.
std::optional<Gpu> describe(const ComPtr<IDXGIAdapter1>& adapter) {
  DXGI_ADAPTER_DESC1 about{};
  if (FAILED(adapter->GetDesc1(&about))) return {};
  if ((about.Flags & DXGI_ADAPTER_FLAG_SOFTWARE) || about.VendorId == kMicrosoft) return {};
  uint64_t luid =
      uint64_t{static_cast<uint32_t>(about.AdapterLuid.HighPart)} << 32 | about.AdapterLuid.LowPart;
  KernelAdapter kernel = read_kernel_adapter(luid);
  if (kernel.software || kernel.indirect) return {};

  std::wstring name(about.Description, std::size(about.Description));
  Gpu gpu{.name = std::string(trim(win32::narrow(name.c_str()))),
          .vendor = std::string(gpu_vendor(about.VendorId == kQualcommByAcpi ? kQualcomm : about.VendorId)),
          .family = "dxgi",
          .driver_version = driver_version(*adapter.Get()),
          .integrated = kernel.integrated,
          .device_id = about.DeviceId,
          .identity = {.luid = luid, .pci_address = kernel.pci_address},
          // NVML has no LUID, so without an address this may be a card that NVML has listed.
          .layered = kernel.pci_address.empty()};
  if (gpu.vendor.empty()) gpu.vendor = "unknown";
  read_memory(adapter, about, gpu);
  gpu.read_activity = [luid] { return Activity{.temperature_c = read_temperature(luid)}; };
  if (gpu.memory.lost) gpu.exclusion = lost_gpu();
  return gpu;
}

}  // namespace

ProbeResult scan_dxgi(const Sources&) {
  std::string why = "dxgi.dll lacks CreateDXGIFactory1";
  std::optional<Library> library = Library::open("dxgi.dll", &why);
  auto create = library ? library->find<HRESULT(WINAPI*)(REFIID, void**)>("CreateDXGIFactory1") : nullptr;
  if (!create) {
    return no_gpus("missing", concat("DXGI cannot be loaded (", why, ")."),
                   "Use an edition of Windows, or a container image, that has DirectX.");
  }
  ComPtr<IDXGIFactory1> factory;
  if (HRESULT code = create(__uuidof(IDXGIFactory1), reinterpret_cast<void**>(factory.GetAddressOf()));
      FAILED(code)) {
    return no_gpus("error", concat("DXGI did not start: ", win32::error_text(static_cast<DWORD>(code)), "."),
                   "Install or update the GPU's driver.");
  }
  ProbeResult result;
  for (UINT index = 0; index < kMostAdapters; ++index) {
    ComPtr<IDXGIAdapter1> adapter;
    if (FAILED(factory->EnumAdapters1(index, adapter.GetAddressOf()))) break;
    std::optional<Gpu> gpu = describe(adapter);
    auto repeats = [&](const Gpu& other) {
      return !gpu->layered && other.identity.pci_address == gpu->identity.pci_address;
    };
    if (gpu && std::none_of(result.gpus.begin(), result.gpus.end(), repeats)) {
      result.gpus.push_back(std::move(*gpu));
    }
  }
  if (result.gpus.empty()) result.status.detail = "It has no hardware adapter.";
  return result;
}

}  // namespace gpulane::discover
