// The parts that need no device, on seeded random inputs and against brute force.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "engines/vulkan/program.h"
#include "runtime/graph/arena_packing.h"
#include "runtime/graph/planner.h"
#include "runtime/scheduler/ordering.h"

namespace gpulane {
namespace {

// The standard's distributions differ between libraries.
struct Random {
  uint32_t below(size_t limit) { return static_cast<uint32_t>(source() % limit); }
  std::mt19937 source;
};

bool live_together(const Block& a, const Block& b) { return a.first <= b.last && b.first <= a.last; }

bool collide(const Block& a, const Block& b) {
  return live_together(a, b) && a.arena == b.arena && a.offset < b.offset + b.bytes &&
         b.offset < a.offset + a.bytes;
}

std::vector<Block> random_blocks(Random& random, uint32_t count, uint32_t times, uint32_t longest_life) {
  std::vector<Block> blocks;
  while (blocks.size() < count) {
    uint32_t first = random.below(times);
    blocks.push_back({16 * (1 + uint64_t{random.below(64)}), first, first + random.below(longest_life)});
  }
  return blocks;
}

uint64_t peak_live_bytes(const std::vector<Block>& blocks) {
  uint64_t peak = 0;
  for (const Block& born : blocks) {
    uint64_t live = 0;
    for (const Block& block : blocks)
      live += block.first <= born.first && born.first <= block.last ? block.bytes : 0;
    peak = std::max(peak, live);
  }
  return peak;
}

TEST_SUITE_BEGIN("planning");

TEST_CASE("packed blocks never collide, fit their arenas, and keep apart where they must") {
  Random random;
  for (int round = 0; round < 100; ++round) {
    std::vector<Block> blocks = random_blocks(random, 1 + random.below(40), 20, 10);
    for (int pairs = round % 4; pairs > 0; --pairs) {
      uint32_t a = random.below(blocks.size()), b = random.below(blocks.size());
      if (a == b) continue;
      blocks[a].apart.push_back(b);
      blocks[b].apart.push_back(a);
    }
    uint64_t largest = round % 2 ? 2048 : UINT64_MAX;
    std::vector<uint64_t> arenas = pack_blocks(blocks, largest);
    bool sound = std::ranges::is_sorted(arenas, std::greater()) && arenas.front() <= largest;
    for (const Block& block : blocks) {
      sound &= block.offset % 16 == 0 && block.offset + block.bytes <= arenas.at(block.arena);
      for (uint32_t other : block.apart) sound &= blocks[other].arena != block.arena;
      for (const Block& other : blocks) sound &= &other == &block || !collide(block, other);
    }
    CHECK_MESSAGE(sound, "round ", round);
  }
}

TEST_CASE("no packed block could lie lower") {
  Random random;
  for (int round = 0; round < 100; ++round) {
    std::vector<Block> blocks = random_blocks(random, 30, 20, 10);
    pack_blocks(blocks, UINT64_MAX);
    bool lowest = true;
    for (const Block& block : blocks) {
      Block moved = block;
      for (moved.offset = 0; moved.offset < block.offset; moved.offset += 16) {
        lowest &= std::any_of(blocks.data(), blocks.data() + blocks.size(),
                              [&](const Block& other) { return &other != &block && collide(moved, other); });
      }
    }
    CHECK_MESSAGE(lowest, "round ", round);
  }
}

TEST_CASE("an arena is within a quarter of the most bytes that are live at once") {
  Random random;
  for (int round = 0; round < 30; ++round) {
    std::vector<Block> blocks = random_blocks(random, 200, 100, round % 2 ? 8 : 40);
    CHECK(pack_blocks(blocks, UINT64_MAX).at(0) <= peak_live_bytes(blocks) * 5 / 4);
  }
}

TEST_CASE("a delayed step gets the latest stage that it can have, and the others keep theirs") {
  Random random;
  for (int round = 0; round < 200; ++round) {
    uint32_t count = 1 + random.below(16);
    std::vector<Access> accesses;
    std::vector<bool> delay;
    for (uint32_t step = 0; step < count; ++step) {
      delay.push_back(random.below(2));
      for (uint32_t left = random.below(4); left > 0; --left) {
        uint64_t begin = random.below(6);
        accesses.push_back({step, random.below(4), begin, begin + 1 + random.below(4), random.below(2) == 0});
      }
    }
    std::vector<uint32_t> stages = plan_stages(count, accesses), expected = stages;
    uint32_t last = std::ranges::max(stages);
    for (uint32_t step = count; step-- > 0;) {
      if (!delay[step]) continue;
      expected[step] = last;
      for (const Access& a : accesses) {
        for (const Access& b : accesses) {
          bool hazard =
              a.resource == b.resource && a.begin < b.end && b.begin < a.end && (a.write || b.write);
          if (a.step == step && b.step > step && hazard)
            expected[step] = std::min(expected[step], expected[b.step] - 1);
        }
      }
    }
    delay_stages(stages, accesses, delay);
    CHECK_MESSAGE(stages == expected, "round ", round);
  }
}

TEST_CASE("a job is blocked exactly while an earlier one conflicts with it") {
  struct Member : Ordering::Ticket {
    Uses uses;
    bool told = false;  // that it may go on
  };
  Random random;
  Ordering ordering;
  std::list<Member> line;
  for (int round = 0; round < 2000; ++round) {
    if (random.below(12) >= line.size()) {
      Member& member = line.emplace_back();
      for (uint32_t left = random.below(4); left > 0; --left)
        member.uses.push_back({random.below(5), random.below(3) == 0});
      normalize(member.uses);
      ordering.join(member, member.uses);
      member.told = !member.blocked();
    } else {
      auto leaving = std::next(line.begin(), random.below(line.size()));
      ordering.leave(*leaving, [](Ordering::Ticket& ticket) {
        CHECK(!std::exchange(static_cast<Member&>(ticket).told, true));
      });
      line.erase(leaving);
    }
    bool right = true;
    for (auto member = line.begin(); member != line.end(); ++member) {
      bool blocked = false;
      for (auto earlier = line.begin(); earlier != member; ++earlier) {
        for (Use a : earlier->uses) {
          for (Use b : member->uses) blocked |= a.id == b.id && (a.write || b.write);
        }
      }
      right &= member->blocked() == blocked && member->told == !blocked;
    }
    REQUIRE_MESSAGE(right, "round ", round);
  }
}

TEST_SUITE_BEGIN("timestamps");

TEST_CASE("a counter of any width may wrap, and one that runs backward gives no time") {
  using engine::vulkan::ticks_between;
  for (uint32_t bits : {32, 36, 48, 64}) {
    uint64_t largest = UINT64_MAX >> (64 - bits);
    CHECK(ticks_between(100, 107, bits) == 7);
    CHECK(ticks_between(largest - 2, 4, bits) == 7);
    CHECK(ticks_between(107, 100, bits) == 0);
    CHECK(ticks_between(4, largest - 2, bits) == 0);
  }
}

}  // namespace
}  // namespace gpulane
