// A list of objects that hold their own links, so that joining and leaving it allocate nothing.
#pragma once

namespace gpulane {

template <class T>
struct Link {
  T* previous = nullptr;
  T* next = nullptr;
};

// `Access::of(item)` gives the Link of an item that this list uses.
template <class T, class Access>
class IntrusiveList {
 public:
  bool empty() const { return !front_; }
  T* front() const { return front_; }
  T* back() const { return back_; }

  void push_back(T& item) { insert_after(back_, item); }

  // Keeps the list in order of `position`. It is quick for an item that belongs near either end.
  void insert_by_position(T& item) {
    T* before = front_ && item.position() < front_->position() ? nullptr : back_;
    while (before && before->position() > item.position()) before = Access::of(*before).previous;
    insert_after(before, item);
  }

  void remove(T& item) {
    Link<T>& link = Access::of(item);
    (link.previous ? Access::of(*link.previous).next : front_) = link.next;
    (link.next ? Access::of(*link.next).previous : back_) = link.previous;
    link = {};
  }

 private:
  void insert_after(T* before, T& item) {
    T*& after = before ? Access::of(*before).next : front_;
    Access::of(item) = {before, after};
    (after ? Access::of(*after).previous : back_) = &item;
    after = &item;
  }

  T* front_ = nullptr;
  T* back_ = nullptr;
};

}  // namespace gpulane
