#include "runtime/scheduler/ordering.h"

#include <algorithm>
#include <atomic>

namespace gpulane {

uint64_t new_resource_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

void normalize(Uses& uses) {
  std::ranges::sort(uses, {}, [](const Use& use) { return std::pair(use.id, !use.write); });
  uses.erase(std::ranges::unique(uses, {}, &Use::id).begin(), uses.end());
}

bool conflicts(const Use& use, std::span<const Use> uses) {
  auto found = std::ranges::lower_bound(uses, use.id, {}, &Use::id);
  return found != uses.end() && found->id == use.id && (found->write || use.write);
}

void Ordering::join(Ticket& ticket, std::span<const Use> uses) try {
  ticket.claims_.reserve(uses.size());
  for (const Use& use : uses) {
    Line& line = lines_[use.id];
    Ticket::Claim claim{use};
    if (line.waiting.empty() && (line.holders == 0 || !(line.written || use.write))) {
      ++line.holders;
      line.written = use.write;
    } else {
      claim.waiting = line.waiting.insert(line.waiting.end(), {&ticket, ticket.claims_.size()});
      ++ticket.blockers_;
    }
    ticket.claims_.push_back(claim);
  }
} catch (...) {
  remove(ticket);  // it is the last in every line, so this unblocks nobody
  throw;
}

Ordering::Ticket* Ordering::remove(Ticket& ticket) noexcept {
  Ticket *first = nullptr, **last = &first;
  for (const Ticket::Claim& claim : ticket.claims_) {
    auto place = lines_.find(claim.use.id);
    Line& line = place->second;
    if (claim.waiting) {
      line.waiting.erase(*claim.waiting);
    } else {
      --line.holders;
    }
    for (; !line.waiting.empty(); line.waiting.pop_front()) {
      Ticket& next = *line.waiting.front().ticket;
      Ticket::Claim& wanted = next.claims_[line.waiting.front().claim];
      if (line.holders && (line.written || wanted.use.write)) break;
      ++line.holders;
      line.written = wanted.use.write;
      wanted.waiting.reset();
      if (--next.blockers_) continue;
      *last = &next;
      last = &next.next_unblocked_;
    }
    if (line.holders == 0) lines_.erase(place);
  }
  *last = nullptr;
  ticket.claims_.clear();
  ticket.blockers_ = 0;
  return first;
}

}  // namespace gpulane
