#include "runtime/graph/programs.h"

namespace gpulane {

const Programs::ByPart* Programs::find(const Frame& frame, std::span<const GivenBuffer> buffers, bool timed) {
  key_.clear();
  for (const auto& [port, slice] : buffers)
    key_.insert(key_.end(), {port, slice.storage->id, slice.offset, slice.bytes});
  frame.describe_downloads(key_);
  hash_ = 0;
  for (uint64_t word : key_) hash_ = (hash_ + word) * 0x9e3779b97f4a7c15;
  for (size_t i = 0; i < hashes_.size(); ++i) {
    if (hashes_[i] != hash_ || entries_[i].key != key_ || entries_[i].only_timed == !timed) continue;
    entries_[i].last_used = ++uses_;
    return &entries_[i].programs;
  }
  return nullptr;
}

// One that can never be used again; else, if there is no room, the longest unused; else the number of
// entries.
size_t Programs::entry_to_reuse() const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].key == key_ || std::ranges::any_of(entries_[i].buffers, &std::weak_ptr<Storage>::expired))
      return i;
  }
  if (entries_.size() < capacity_) return entries_.size();
  return static_cast<size_t>(std::ranges::min_element(entries_, {}, &Entry::last_used) - entries_.begin());
}

const Programs::ByPart& Programs::record(const EngineUse& use, const Script& script,
                                         std::span<const GivenBuffer> buffers, bool timed) try {
  size_t index = entry_to_reuse();
  entries_.resize(std::max(entries_.size(), index + 1));
  hashes_.resize(entries_.size());
  Entry& entry = entries_[index];
  entry.only_timed.reset();
  entry.programs.resize(script.parts().size());
  for (size_t i = 0; i < entry.programs.size(); ++i) {
    const Commands& commands = script.parts()[i].commands;
    Owned<engine::Program>& program = entry.programs[i];
    if (commands.empty() && i + 1 < entry.programs.size()) {
      program = {};
    } else if (program && program->rebind(commands, timed)) {
      entry.only_timed = timed;
    } else {
      program.destroy_now(use, use.queue.resources);
      program = use.record(commands);
    }
  }
  entry.key = key_;
  entry.buffers.clear();
  for (const GivenBuffer& given : buffers) entry.buffers.push_back(given.slice.storage);
  entry.last_used = ++uses_;
  hashes_[index] = hash_;
  return entry.programs;
} catch (...) {
  clear();  // one is half made, and the others may hold what ran out
  throw;
}

void Programs::clear() {
  entries_.clear();
  hashes_.clear();
}

}  // namespace gpulane
