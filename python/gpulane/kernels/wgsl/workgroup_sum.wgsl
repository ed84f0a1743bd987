// The sum of a value from each of THREADS threads, a multiple of 8. Its order is fixed, so it is repeatable.
var<workgroup> addends: array<f32, THREADS>;
var<workgroup> eighths: array<f32, 8>;

fn workgroup_sum(thread: u32, value: f32) -> f32 {
  addends[thread] = value;
  workgroupBarrier();
  if thread < 8u {
    var part = 0.0;
    for (var i = thread; i < THREADS; i += 8u) {
      part += addends[i];
    }
    eighths[thread] = part;
  }
  workgroupBarrier();
  var sum = 0.0;
  for (var i = 0u; i < 8u; i++) {  // unroll
    sum += eighths[i];
  }
  return sum;
}
