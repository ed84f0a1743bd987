#include "integers.wgsl"

// Each array has the two halves of a block.
var<workgroup> w_codes: array<array<vec4u, ROWS>, 2>;
var<workgroup> w_factors: array<array<vec2f, ROWS>, 2>;  // the scale and the bias
var<workgroup> x_high: array<array<vec4u, SLOTS>, 2>;
var<workgroup> x_low: array<array<vec4u, SLOTS>, 2>;
var<workgroup> x_factors: array<array<vec2f, SLOTS>, 2>;  // the step and the sum

fn stage_row(r: u32, block: Block) {
  for (var h = 0u; h < 2u; h++) {  // unroll
    const i = 4u * h;
    w_codes[h][r] = vec4u(codes(block, i), codes(block, i + 1u), codes(block, i + 2u), codes(block, i + 3u));
    w_factors[h][r] = vec2f(block.scale[h], block.bias[h]);
  }
}

// The last threads do this, while the first ones stage the weights.
fn stage_x(slots_used: u32, b: u32, thread: u32) {
  for (var item = THREADS - 1u - thread; item < 2u * slots_used; item += THREADS) {
    let s = item / 2u;
    let h = item % 2u;
    var values = array<vec4f, 4>();
    var largest = 0u;
    for (var i = 0u; i < 4u; i++) {  // unroll
      values[i] = load_x(x_rows[s], 8u * b + 4u * h + i);
      largest = max(largest, largest_bits_of(values[i]));
    }
    let step_size = step_for(largest);
    var high = vec4u();
    var low = vec4u();
    for (var i = 0u; i < 4u; i++) {  // unroll
      let digits = digits_of(values[i], step_size);
      high[i] = digits.x;
      low[i] = digits.y;
    }
    x_high[h][s] = high;
    x_low[h][s] = low;
    x_factors[h][s] = vec2f(step_size, dot(values[0] + values[1] + values[2] + values[3], vec4f(1.0)));
  }
}

fn add_staged(sums: ptr<function, Sums>, row: u32, first: u32) {
  for (var h = 0u; h < 2u; h++) {
    var ws = array<vec4u, THREAD_ROWS>();
    var factors = array<vec2f, THREAD_ROWS>();
    for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
      ws[r] = w_codes[h][row + r * ACROSS];
      factors[r] = w_factors[h][row + r * ACROSS];
    }
    for (var s = 0u; s < THREAD_SLOTS; s++) {  // unroll
      let high = x_high[h][first + s];
      let low = x_low[h][first + s];
      let own = x_factors[h][first + s];
      for (var r = 0u; r < THREAD_ROWS; r++) {  // unroll
        var dots = vec2i();
        for (var i = 0u; i < 4u; i++) {  // unroll
          dots += digit_dots(ws[r][i], vec2u(high[i], low[i]));
        }
        sums[s][r] += factors[r].x * (own.x * join_digits(dots));
        if BIASED {
          sums[s][r] += factors[r].y * own.y;
        }
      }
    }
  }
}
