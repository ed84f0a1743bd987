// Keeps results equal to those of the order of arrival. Each buffer has a line of the jobs that use it and
// are not yet wholly in the driver. A job may go ahead of others unless one of the two writes a buffer that
// the other uses. The scheduler's lock covers all of this.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace gpulane {

struct Use {
  uint64_t id = 0;  // from new_resource_id()
  bool write = false;
  bool scratch = false;  // no later job reads what this one leaves there
};
using Uses = std::vector<Use>;

// A number that no other buffer or graph of this process has had.
uint64_t new_resource_id();
// Sorts by id, and leaves one use for each: a write if any was.
void normalize(Uses& uses);
// `uses` are normalized.
bool conflicts(const Use& use, std::span<const Use> uses);

class Ordering {
 public:
  class Ticket;

 private:
  struct Waiter {
    Ticket* ticket = nullptr;
    size_t claim = 0;
  };
  struct Line {
    uint32_t holders = 0;  // those at its head: several readers, or one writer
    bool written = false;
    std::list<Waiter> waiting;
  };

 public:
  // One job's places in the lines.
  class Ticket {
   public:
    // Whether an earlier job conflicts with it.
    bool blocked() const { return blockers_ != 0; }

   private:
    friend class Ordering;
    struct Claim {
      Use use;
      std::optional<std::list<Waiter>::iterator> waiting;
    };

    std::vector<Claim> claims_;
    size_t blockers_ = 0;
    Ticket* next_unblocked_ = nullptr;
  };

  // `uses` are normalized. A failure leaves the lines as they were.
  void join(Ticket& ticket, std::span<const Use> uses);

  // Takes the ticket out of every line, and calls `unblocked` with each ticket that has no blocker left.
  template <class Unblocked>
  void leave(Ticket& ticket, Unblocked unblocked) {
    if (ticket.claims_.empty()) return;
    for (Ticket* next = remove(ticket); next;) unblocked(*std::exchange(next, next->next_unblocked_));
  }

 private:
  // Returns the first of a chain of the tickets that this unblocked.
  Ticket* remove(Ticket& ticket) noexcept;

  std::unordered_map<uint64_t, Line> lines_;
};

}  // namespace gpulane
