// Some drivers' exp and tanh give NaN on large arguments.
fn sigmoid(value: f32) -> f32 {
  return select(1.0 / (1.0 + exp(-clamp(value, -80.0, 80.0))), 0.0, value < -80.0);
}

fn activate(gate: f32, up: f32) -> f32 {
#if GEGLU
  // (1 + tanh(z)) / 2 is sigmoid(2 * z).
  return gate * sigmoid(1.5957691216 * gate * (1.0 + 0.044715 * gate * gate)) * up;
#endif
#if SWIGLU
  return gate * sigmoid(gate) * up;
#endif
#if CLAMPED_SWIGLU
  let capped = min(gate, 7.0);
  return capped * sigmoid(1.702 * capped) * (clamp(up, -7.0, 7.0) + 1.0);
#endif
}
