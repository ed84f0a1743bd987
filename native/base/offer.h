// Handing a file descriptor to other processes of the same user, on Linux.
//
// An offer listens on a Unix socket with an abstract name. Whoever connects gets a message, the descriptor,
// and the listening socket itself, with which it can make the same offer. So the name lasts exactly as long
// as any holder does, whichever of them is killed, and leaves no file behind.
#pragma once

#include <string>

#include "base/descriptor.h"

namespace gpulane {

// A copy of `fd` that no program started later inherits. Throws if the process may open no more files.
Descriptor duplicate(int fd);
// Throws likewise, unless the process may open the few files that a driver needs to export or import memory.
void check_room_for_descriptors();

class Offer {
 public:
  // Listens at a new random address.
  Offer(Descriptor offered, std::string message);
  // Joins those who already answer on `listener`.
  Offer(Descriptor offered, std::string message, Descriptor listener);
  Offer(const Offer&) = delete;
  ~Offer();

  // The socket's name, without the zero byte that starts it.
  std::string address() const;

 private:
  friend class OfferServer;

  Descriptor offered_, listener_;
  const std::string message_;
};

}  // namespace gpulane
