// The rotary embedding of a head's first 2 * PAIRS numbers. A pair is two neighbours or, with HALVES, numbers
// that are PAIRS apart.

// Each pair's turns for one position, as a 64-bit fraction: high word, low word. Whole turns overflow and drop
// out, so the angle is as exact at the millionth position as at the first. An f32 product would not be.
@group(1) @binding(0) var<uniform> turns: array<vec4u, max(PAIRS, 1u)>;

// A number becomes own * itself + other * its partner.
struct Rotation {
  partner: u32,
  own: f32,
  other: f32,
}

fn rotation(index: u32, at: u32) -> Rotation {
  if index >= 2u * PAIRS {
    return Rotation(index, 1.0, 0.0);
  }
  let distance = select(1u, max(PAIRS, 1u), HALVES == 1u);
  let second = index / distance % 2u == 1u;
  let rate = turns[select(index / 2u, index % distance, HALVES == 1u)];
  let fraction = at * rate.x + u32(f32(at) * (f32(rate.y) / 4294967296.0));
  let angle = f32(bitcast<i32>(fraction)) * (3.141592653589793 / 2147483648.0);
  let sine = sin(angle);
  return Rotation(select(index + distance, index - distance, second), cos(angle), select(-sine, sine, second));
}
