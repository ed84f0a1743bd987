// How a workgroup finds its slots and their expert: find_tile(index), and slot_at(position) for a tile of
// several slots.
#if DENSE
// One expert, which every slot chooses.
fn find_tile(index: u32) -> Tile {
  let first = min(index * SLOTS, slot_count());
  return Tile(0u, first, min(slot_count() - first, SLOTS));
}

fn slot_at(position: u32) -> u32 {
  return position;
}
#else
#if GROUPED
// Slots grouped by expert, from expert_map.wgsl.
@group(0) @binding(5) var<storage, read> offsets: array<u32>;
@group(0) @binding(6) var<storage, read> slots: array<u32>;

// Expert e's tiles are numbered from offsets[e] / SLOTS + e, which leaves room for all of them and
// wastes at most one. So a single map serves tiles of every size.
fn find_tile(index: u32) -> Tile {
  var expert = 0u;
  for (var bit = 1u << firstLeadingBit(shape.experts); bit > 0u; bit >>= 1u) {
    let next = min(expert + bit, shape.experts);
    if offsets[next] / SLOTS + next <= index {
      expert = next;
    }
  }
  let start = offsets[expert];
  let end = select(slot_count(), offsets[min(expert + 1u, shape.experts)], expert < shape.experts);
  let first = min(start + (index - start / SLOTS - expert) * SLOTS, end);
  return Tile(expert, first, min(end - first, SLOTS));
}

fn slot_at(position: u32) -> u32 {
  return slots[position];
}
#else
// Each row of the result is a tile of its own. As u32, -1 is one more id that is out of range.
@group(0) @binding(5) var<storage, read> ids: array<i32>;

fn find_tile(index: u32) -> Tile {
#if SUMMED
  return Tile(0u, index, u32(index < live_tokens()));
#else
  return Tile(u32(ids[min(index, shape.capacity * shape.used - 1u)]), index, u32(index < slot_count()));
#endif
}

fn slot_at(position: u32) -> u32 {
  return position;
}
#endif
#endif

// Without grouping, a row of the result is the sum of some terms, each one expert times one row of x.
struct Term {
  expert: u32,
  x_row: u32,
  share: f32,
}

#if SUMMED
@group(0) @binding(6) var<storage, read> router_weights: array<f32>;

fn term_count() -> u32 {
  return shape.used;
}

fn term_of(tile: Tile, t: u32) -> Term {
  let slot = tile.first * shape.used + t;
  return Term(u32(ids[slot]), slot, router_weights[slot]);
}
#else
fn term_count() -> u32 {
  return 1u;
}

fn term_of(tile: Tile, t: u32) -> Term {
  return Term(tile.expert, tile.first / shape.slots_per_x, 1.0);
}
#endif
