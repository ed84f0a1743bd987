@group(0) @binding(1) var<storage, read_write> out: array<f32>;
#if RESIDUAL
@group(0) @binding(10) var<storage, read> residual: array<f32>;
#endif

fn write_result(index: u32, value: f32) {
  var result = shape.scale * value;
#if RESIDUAL
  result += residual[index];
#endif
#if IN_PLACE
  result += out[index];
#endif
  out[index] = result;
}
