// load_x(row, q) gives the four activations from 4 * q, and zeros past the end of a ragged row.
#if RAGGED
#if X_F16
@group(0) @binding(4) var<storage, read> x: array<u32>;

fn one_x(index: u32) -> f32 {
  return half_of(x[index / 2u], index);
}
#else
@group(0) @binding(4) var<storage, read> x: array<f32>;

fn one_x(index: u32) -> f32 {
  return x[index];
}
#endif

fn load_x(row: u32, q: u32) -> vec4f {
  let columns = 4u * q + vec4u(0u, 1u, 2u, 3u);
  let at = row * shape.k + min(columns, vec4u(shape.k - 1u));
  return select(vec4f(), vec4f(one_x(at.x), one_x(at.y), one_x(at.z), one_x(at.w)), columns < vec4u(shape.k));
}
#else
#if X_F16
@group(0) @binding(4) var<storage, read> x: array<vec2u>;

fn load_x(row: u32, q: u32) -> vec4f {
  return four_halves(x[row * (shape.k / 4u) + q]);
}
#else
@group(0) @binding(4) var<storage, read> x: array<vec4f>;

fn load_x(row: u32, q: u32) -> vec4f {
  return x[row * (shape.k / 4u) + q];
}
#endif
#endif
