// What /proc/cpuinfo says of the processors.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace gpulane::discover {

// The design of an Arm core.
struct ArmCore {
  std::string name;
  bool little = false;  // it is made to save power, beside any faster design
};

struct CpuinfoFile {
  explicit CpuinfoFile(std::string content);
  CpuinfoFile(const CpuinfoFile&) = delete;

  std::string name() const;
  std::vector<std::string> vector_features() const;

  // Whether it is an x86 model of which some chips have two kinds of core.
  bool may_be_hybrid_x86() const;

  const std::string text;
  const bool is_arm;
  std::map<uint32_t, std::string_view> blocks;  // each processor's part of the text
  std::map<uint32_t, ArmCore> arm_cores;        // old kernels give only one design, for the last processor
};

}  // namespace gpulane::discover
