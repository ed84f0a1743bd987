#include "discover/linux/cpuinfo.h"

#include <set>

#include "base/text.h"
#include "discover/parse.h"

namespace gpulane::discover {
namespace {

struct ArmPart {
  uint32_t implementer, part;
  const char* name;
  bool little = false;
};

constexpr ArmPart kArmParts[] = {{0x41, 0xc05, "Cortex-A5", true},
                                 {0x41, 0xc07, "Cortex-A7", true},
                                 {0x41, 0xc08, "Cortex-A8"},
                                 {0x41, 0xc09, "Cortex-A9"},
                                 {0x41, 0xc0e, "Cortex-A17"},
                                 {0x41, 0xc0f, "Cortex-A15"},
                                 {0x41, 0xd03, "Cortex-A53", true},
                                 {0x41, 0xd04, "Cortex-A35", true},
                                 {0x41, 0xd05, "Cortex-A55", true},
                                 {0x41, 0xd07, "Cortex-A57"},
                                 {0x41, 0xd08, "Cortex-A72"},
                                 {0x41, 0xd09, "Cortex-A73"},
                                 {0x41, 0xd0a, "Cortex-A75"},
                                 {0x41, 0xd0b, "Cortex-A76"},
                                 {0x41, 0xd0c, "Neoverse-N1"},
                                 {0x41, 0xd0d, "Cortex-A77"},
                                 {0x41, 0xd40, "Neoverse-V1"},
                                 {0x41, 0xd41, "Cortex-A78"},
                                 {0x41, 0xd42, "Cortex-A78AE"},
                                 {0x41, 0xd44, "Cortex-X1"},
                                 {0x41, 0xd46, "Cortex-A510", true},
                                 {0x41, 0xd47, "Cortex-A710"},
                                 {0x41, 0xd48, "Cortex-X2"},
                                 {0x41, 0xd49, "Neoverse-N2"},
                                 {0x41, 0xd4b, "Cortex-A78C"},
                                 {0x41, 0xd4c, "Cortex-X1C"},
                                 {0x41, 0xd4d, "Cortex-A715"},
                                 {0x41, 0xd4e, "Cortex-X3"},
                                 {0x41, 0xd4f, "Neoverse-V2"},
                                 {0x41, 0xd80, "Cortex-A520", true},
                                 {0x41, 0xd81, "Cortex-A720"},
                                 {0x41, 0xd82, "Cortex-X4"},
                                 {0x41, 0xd83, "Neoverse-V3AE"},
                                 {0x41, 0xd84, "Neoverse-V3"},
                                 {0x41, 0xd85, "Cortex-X925"},
                                 {0x41, 0xd87, "Cortex-A725"},
                                 {0x41, 0xd8e, "Neoverse-N3"},
                                 {0x43, 0x0a1, "ThunderX"},
                                 {0x43, 0x0af, "ThunderX2"},
                                 {0x46, 0x001, "A64FX"},
                                 {0x48, 0xd01, "TaiShan-v110"},
                                 {0x48, 0xd40, "Cortex-A76"},
                                 {0x4e, 0x000, "Denver"},
                                 {0x4e, 0x003, "Denver 2"},
                                 {0x4e, 0x004, "Carmel"},
                                 {0x51, 0x001, "Oryon"},
                                 {0x51, 0x04d, "Krait"},
                                 {0x51, 0x06f, "Krait"},
                                 {0x51, 0x201, "Kryo Silver", true},
                                 {0x51, 0x205, "Kryo Gold"},
                                 {0x51, 0x211, "Kryo Silver", true},
                                 {0x51, 0x800, "Kryo 2xx Gold"},
                                 {0x51, 0x801, "Kryo 2xx Silver", true},
                                 {0x51, 0x802, "Kryo 3xx Gold"},
                                 {0x51, 0x803, "Kryo 3xx Silver", true},
                                 {0x51, 0x804, "Kryo 4xx Gold"},
                                 {0x51, 0x805, "Kryo 4xx Silver", true},
                                 {0x53, 0x001, "Exynos M1 or M2"},
                                 {0x53, 0x002, "Exynos M3"},
                                 {0xc0, 0xac3, "Ampere-1"},
                                 {0xc0, 0xac4, "Ampere-1a"}};

// The name is empty if the block describes no Arm core.
ArmCore arm_core(std::string_view block) {
  std::string_view implementer = field(block, "CPU implementer").value_or("");
  std::string_view part = field(block, "CPU part").value_or("");
  if (!to_number(implementer, 16) || !to_number(part, 16)) return {};
  for (const ArmPart& known : kArmParts) {
    if (to_number(implementer, 16) == known.implementer && to_number(part, 16) == known.part) {
      return {known.name, known.little};
    }
  }
  return {concat("Arm CPU (implementer ", implementer, ", part ", part, ")")};
}

// Unlike field(), this does not take "cpu family" for "cpu".
std::string_view value_of(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    auto [line, rest] = cut(text, '\n');
    if (auto [name, value] = cut(line, ':'); trim(name) == key) return trim(value);
    text = rest;
  }
  return "";
}

}  // namespace

CpuinfoFile::CpuinfoFile(std::string content)
    : text(std::move(content)), is_arm(field(text, "CPU implementer").has_value()) {
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view block = rest.substr(0, std::min(rest.find("\nprocessor"), rest.size() - 1) + 1);
    rest.remove_prefix(block.size());
    std::optional<uint64_t> number = number_field(block, "processor");
    if (!number || *number > UINT16_MAX) continue;
    blocks[static_cast<uint32_t>(*number)] = block;
    if (ArmCore core = arm_core(block); !core.name.empty()) arm_cores[static_cast<uint32_t>(*number)] = core;
  }
}

std::string CpuinfoFile::name() const {
  std::vector<std::string> designs;
  std::string name;
  for (const auto& [number, core] : arm_cores) {
    if (contains(designs, core.name)) continue;
    designs.push_back(core.name);
    name += (name.empty() ? "" : " + ") + core.name;
  }
  if (name.empty()) name = arm_core(text).name;
  // For x86, LoongArch, MIPS, 32-bit Arm and RISC-V.
  for (const char* key : {"model name", "Model Name", "cpu model", "Processor", "uarch"}) {
    if (name.empty()) name = to_label(value_of(text, key));
  }
  if (name.empty()) name = to_label(cut(value_of(text, "cpu"), ',').first);  // "POWER9, altivec supported"
  if (name.empty() && value_of(text, "vendor_id") == "IBM/S390") name = "IBM/S390";
  return name.empty() ? to_label(value_of(text, "arch")) : name;  // Itanium
}

std::vector<std::string> CpuinfoFile::vector_features() const {
  static constexpr std::string_view kPrefixes[] = {"sse",   "ssse", "avx", "amx",  "fma",  "f16c", "neon",
                                                   "asimd", "sve",  "sme", "i8mm", "bf16", "fphp"};
  std::set<std::string> features;
  std::optional<std::string_view> x86 = field(text, "flags");
  for (std::string_view flag : words(x86.value_or(field(text, "Features").value_or("")))) {
    if (x86 && flag.starts_with("sme")) continue;  // there, memory encryption and SMEP
    auto starts = [&](std::string_view prefix) { return flag.starts_with(prefix); };
    if (std::any_of(std::begin(kPrefixes), std::end(kPrefixes), starts) && to_label(flag) == flag) {
      features.emplace(flag);
    }
    if (flag == "pni") features.emplace("sse3");
    if (flag == "asimd") features.emplace("neon");
  }
  return {features.begin(), features.end()};
}

bool CpuinfoFile::may_be_hybrid_x86() const {
  // Intel's Lakefield, and Alder, Raptor, Meteor, Lunar, Arrow, Panther and Wildcat Lake.
  static constexpr uint64_t kIntel[] = {0x8a, 0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac,
                                        0xbd, 0xb5, 0xc5, 0xc6, 0xcc, 0xe5, 0xd5};
  uint64_t family = to_number(value_of(text, "cpu family")).value_or(0);
  uint64_t model = to_number(value_of(text, "model")).value_or(0);
  if (family == 6) return contains(kIntel, model);
  if (family == 18) return value_of(text, "vendor_id") == "GenuineIntel";  // Nova Lake
  // AMD's Phoenix 2, Strix Point and Krackan Point.
  return (family == 0x19 && model == 0x78) || (family == 0x1a && (model == 0x24 || model == 0x60));
}

}  // namespace gpulane::discover
