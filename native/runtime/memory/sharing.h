// Buffers whose memory other processes use too. Safe from any thread.
#pragma once

#include <map>
#include <mutex>

#include "runtime/memory/transfers.h"

namespace gpulane {

class SharedBuffers {
 public:
  explicit SharedBuffers(Transfers& transfers) : transfers_(transfers) {}

  Slice upload(std::span<const std::byte> data);
  // Where other processes ask for the buffer. Empty if it is not shared.
  static std::string address_of(const Storage& storage);

  // Both give a read-only buffer. The first gives none unless this device uploaded it and still holds it.
  Slice attach_own(const std::string& address);
  Slice attach(uint64_t bytes, const engine::Sharing& received);

 private:
  Transfers& transfers_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Storage>> uploaded_;  // by address
};

}  // namespace gpulane
