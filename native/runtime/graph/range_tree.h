// The walk of a segment tree that is stored as an array: node 1 is the root, and node n has 2n and 2n + 1
// below.
#pragma once

#include <cstddef>

namespace gpulane {

// Visits the nodes that tile the half-open range of leaves, and then those above its two ends. `leaves` is a
// power of two, and the range is not empty.
template <class Inside, class Above>
void walk_range(size_t leaves, size_t begin, size_t end, Inside inside, Above above) {
  for (size_t low = begin + leaves, high = end + leaves; low < high; low /= 2, high /= 2) {
    if (low & 1) inside(low++);
    if (high & 1) inside(--high);
  }
  for (size_t low = begin + leaves, high = end - 1 + leaves; low /= 2;) {
    above(low);
    if ((high /= 2) != low) above(high);
  }
}

}  // namespace gpulane
