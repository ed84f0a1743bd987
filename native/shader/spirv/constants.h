// The integer and boolean constants of a SPIR-V module, after specialization.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "shader/signature.h"
#include "shader/spirv/module.h"

namespace gpulane::shader::spirv {

// Nothing for any other type.
std::optional<Scalar> scalar_of(const Module& module, uint32_t type);

class ConstantValues {
 public:
  ConstantValues(const Module& module, const Constants& given);

  const std::vector<Override>& overrides() const { return overrides_; }

  // Zero-extended. Nothing if gpulane cannot evaluate it.
  std::optional<uint64_t> bits(uint32_t id) const;
  // A size or a count: throws unless it is from 1 to 2^32 - 1.
  uint32_t positive(uint32_t id, std::string_view what) const;

 private:
  struct Integer {
    uint64_t bits;  // zero-extended
    Scalar type;

    int64_t as_signed() const;
  };

  std::optional<Integer> find(uint32_t id) const;
  std::optional<uint64_t> compute(Instruction constant) const;
  std::optional<uint64_t> operate(Instruction constant) const;

  const Module& module_;
  std::vector<Override> overrides_;
  std::map<uint32_t, Integer> values_;
};

}  // namespace gpulane::shader::spirv
