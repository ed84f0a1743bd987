// An array whose size is fixed when it is made. A short one allocates nothing.
#pragma once

#include <array>
#include <memory>
#include <span>

namespace gpulane::bindings {

template <class T>
class InlineArray {
 public:
  explicit InlineArray(size_t size)
      : size_(size), heap_(size > kInline ? std::make_unique<T[]>(size) : nullptr) {}

  T& operator[](size_t index) { return span()[index]; }
  std::span<T> span() { return {heap_ ? heap_.get() : inline_.data(), size_}; }

 private:
  static constexpr size_t kInline = 16;

  const size_t size_;
  const std::unique_ptr<T[]> heap_;
  std::array<T, kInline> inline_;
};

}  // namespace gpulane::bindings
