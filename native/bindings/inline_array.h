// An array whose size is fixed when it is made. A short one allocates nothing.
#pragma once

#include <memory>
#include <span>

namespace gpulane::bindings {

template <class T>
class InlineArray {
 public:
  explicit InlineArray(size_t size)
      : items_(size > kInline ? std::allocator<T>().allocate(size) : inline_, size) {
    std::uninitialized_default_construct(items_.begin(), items_.end());
  }
  InlineArray(const InlineArray&) = delete;
  ~InlineArray() {
    std::ranges::destroy(items_);
    if (items_.size() > kInline) std::allocator<T>().deallocate(items_.data(), items_.size());
  }

  T& operator[](size_t index) { return items_[index]; }
  std::span<T> span() { return items_; }

 private:
  static constexpr size_t kInline = 16;

  const std::span<T> items_;
  union {
    T inline_[kInline];  // only those that are used are ever constructed
  };
};

}  // namespace gpulane::bindings
