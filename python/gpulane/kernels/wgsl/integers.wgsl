// Activations for integer dot products. A run of them shares a step, and each is a 16-bit multiple of it, kept
// as two signed digits in base 256. A single digit would be over a hundred times less exact.
const MOST_STEPS = 127.0 * 256.0;

// The bits of the largest size. As integers, they rank NaN above every number, and so it is not lost.
fn largest_bits_of(values: vec4f) -> u32 {
  let bits = bitcast<vec4u>(values) & vec4u(0x7fffffffu);
  return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

fn step_for(largest_bits: u32) -> f32 {
  const TINY_BITS = 17u << 23u;  // the step stays a normal number
  return bitcast<f32>(max(largest_bits, TINY_BITS)) * (1.0 / MOST_STEPS);
}

// The four high digits, and the four low ones.
fn digits_of(values: vec4f, step_size: f32) -> vec2u {
  let steps = vec4i(round(values * (1.0 / step_size)));
  return vec2u(pack4xI8((steps + 128) >> vec4u(8u)), pack4xI8(steps));
}

fn digit_dots(four_codes: u32, digits: vec2u) -> vec2i {
  return vec2i(dot4I8Packed(four_codes, digits.x), dot4I8Packed(four_codes, digits.y));
}

fn join_digits(sums: vec2i) -> f32 {
  return f32(sums.x * 256 + sums.y);
}
