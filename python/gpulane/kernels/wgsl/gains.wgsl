#if GAINS
// Activations overflow f16 in real models, and small weights lose their bits in it. So both are scaled
// by powers of two on their way into f16 tiles, and the sums are scaled back.
@group(0) @binding(7) var<storage, read_write> gains: array<f32>;

fn weight_gain() -> f32 {
  return shape.weight_gain;
}

fn x_gain(row: u32) -> f32 {
  return gains[row];
}

var<workgroup> largest_bits: atomic<u32>;

// One workgroup for each row of x: the gain that brings its largest value just under 2^15.
@compute @workgroup_size(64)
fn find_gains(group: Group, @builtin(local_invocation_index) thread: u32) {
  let row = group_index(group);
  if row >= slot_count() / shape.slots_per_x {
    return;
  }
  var largest = vec4f();
  for (var q = thread; q < (shape.k + 3u) / 4u; q += 64u) {
    largest = max(largest, abs(load_x(row, q)));
  }
  atomicMax(&largest_bits, bitcast<u32>(max(max(largest.x, largest.y), max(largest.z, largest.w))));
  workgroupBarrier();
  if thread == 0u {
    let exponent = i32(atomicLoad(&largest_bits) >> 23u) - 127;
    gains[row] = ldexp(1.0, clamp(14 - exponent, -120, 120));
  }
}
#else
// For operands that already fit the subgroup matrices' elements.
fn weight_gain() -> f32 {
  return 1.0;
}

fn x_gain(row: u32) -> f32 {
  return 1.0;
}
#endif
