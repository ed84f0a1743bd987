// The code with which a checked module keeps each thread's first wrong index, and reports it at the end.
// Nothing branches until then, so subgroups and barriers behave as they do without it.
#pragma once

#include "shader/spirv/editor.h"
#include "shader/spirv/module.h"

namespace gpulane::shader::spirv {

class BoundsReporter {
 public:
  BoundsReporter(Editor& editor, const Module& module, Instruction entry, uint32_t version, uint32_t binding);

  // Emits a check of two u32 values. `site` counts the checked indices from 1.
  void check(uint32_t site, uint32_t index, uint32_t length);
  // Emits what goes before the entry point returns.
  void report();
  // Adds the two functions that those call, and returns the new module.
  Words finish();

 private:
  void define_check();
  void define_report();
  uint32_t word(uint32_t index);

  Editor& editor_;
  const Instruction entry_;
  const StorageClass storage_;
  const uint32_t scope_, void_, check_, report_;
  uint32_t buffer_ = 0, thread_ = 0, thread_type_ = 0;
  Words first_;  // private variables: the site, the index and the length
  Words new_inputs_;
};

}  // namespace gpulane::shader::spirv
