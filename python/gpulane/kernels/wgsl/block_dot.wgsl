// A block of weights times a block of activations. The scale and the bias apply once for each half.
#if INTEGER
#include "integers.wgsl"

struct Xs {
  digits: array<vec2u, 8>,
  step: f32,
  sums: vec2f,
}

fn half_dot(block: Block, xs: Xs, first: u32) -> f32 {
  var sums = vec2i();
  for (var i = 0u; i < 4u; i++) {  // unroll
    sums += digit_dots(codes(block, first + i), xs.digits[first + i]);
  }
  return join_digits(sums) * xs.step;
}
#else
struct Xs {
  quads: array<vec4f, 8>,
  sums: vec2f,
}

fn with_sums(quads: array<vec4f, 8>) -> Xs {
  let low = quads[0] + quads[1] + quads[2] + quads[3];
  let high = quads[4] + quads[5] + quads[6] + quads[7];
  return Xs(quads, vec2f(dot(low, vec4f(1.0)), dot(high, vec4f(1.0))));
}

fn load_xs(row: u32, b: u32) -> Xs {
  var quads = array<vec4f, 8>();
  for (var i = 0u; i < 8u; i++) {  // unroll
    quads[i] = load_x(row, 8u * b + i);
  }
  return with_sums(quads);
}

fn half_dot(block: Block, xs: Xs, first: u32) -> f32 {
  var sum = dot(quad(block, first), xs.quads[first]);
  for (var i = 0u; i < 3u; i++) {  // unroll
    sum = add_dot(sum, quad(block, first + i + 1u), xs.quads[first + i + 1u]);
  }
  return sum;
}
#endif

fn block_dot(block: Block, xs: Xs) -> f32 {
  let sum = dot(block.scale, vec2f(half_dot(block, xs, 0u), half_dot(block, xs, 4u)));
  return select(sum, sum + dot(block.bias, xs.sums), BIASED);
}
