// The recorded programs of one frame. A program names its buffers, so there is one for each combination of
// device buffers that requests have lately given. For one thread at a time, while the GPU is not using the
// frame.
#pragma once

#include "runtime/graph/script.h"

namespace gpulane {

class Programs {
 public:
  using ByPart = std::vector<Owned<engine::Program>>;  // none for a part without commands, but the last

  explicit Programs(size_t capacity) : capacity_(capacity) {}

  // Those for the request that the frame holds, or null if they must be recorded first.
  const ByPart* find(const Frame& frame, std::span<const GivenBuffer> buffers, bool timed);
  // After find() has failed, and with the script bound to that request.
  const ByPart& record(const EngineUse& use, const Script& script, std::span<const GivenBuffer> buffers,
                       bool timed);
  void clear();

 private:
  struct Entry {
    std::vector<uint64_t> key;
    std::vector<std::weak_ptr<Storage>> buffers;
    std::optional<bool> only_timed;  // as in Program::rebind()
    uint64_t last_used = 0;
    ByPart programs;
  };

  size_t entry_to_reuse() const;

  const size_t capacity_;
  std::vector<Entry> entries_;
  std::vector<uint64_t> hashes_;  // of the entries' keys
  std::vector<uint64_t> key_;     // of the last request
  uint64_t hash_ = 0, uses_ = 0;
};

}  // namespace gpulane
