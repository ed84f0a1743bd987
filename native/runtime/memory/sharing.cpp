#include "runtime/memory/sharing.h"

namespace gpulane {
namespace {

// Lends one storage's buffer to another, and keeps the first alive meanwhile.
struct Loan final : Retirer {
  void retire(Resources::Place) noexcept override {}

  std::shared_ptr<Storage> lender;
};

}  // namespace

Slice SharedBuffers::upload(std::span<const std::byte> data) {
  engine::Sharing fresh;
  Slice slice = transfers_.allocate(data.size(), Purpose::buffer, &fresh);
  transfers_.initialize(slice, data);
  std::string address = address_of(*slice.storage);
  std::lock_guard lock(mutex_);
  std::erase_if(uploaded_, [](const auto& entry) { return entry.second.expired(); });
  uploaded_[address] = slice.storage;
  return slice;
}

std::string SharedBuffers::address_of(const Storage& storage) {
  return storage.queue->use([&](const EngineUse&) { return storage.buffer->shared_address(); });
}

// It has the id of the uploaded buffer, so that work which reads it waits for work which writes that one.
Slice SharedBuffers::attach_own(const std::string& address) {
  auto loan = std::make_shared<Loan>();
  {
    std::lock_guard lock(mutex_);
    if (auto found = uploaded_.find(address); found != uploaded_.end()) loan->lender = found->second.lock();
  }
  if (!loan->lender) return {};
  const Storage& own = *loan->lender;
  return Slice::of(
      std::make_shared<Storage>(Storage{own.queue, own.bytes, {loan, {}, own.buffer.get()}, own.id, true}));
}

Slice SharedBuffers::attach(uint64_t bytes, const engine::Sharing& received) {
  Slice slice = transfers_.allocate(bytes, Purpose::buffer, &received);
  slice.storage->read_only = true;
  return slice;
}

}  // namespace gpulane
