// How many of this dispatch's tokens to compute. `shape.tokens` may come with each request, and counts from
// the start of the batch, of which the dispatch binds `shape.capacity` from `shape.first_token`.
fn live_tokens() -> u32 {
  return min(shape.tokens - min(shape.tokens, shape.first_token), shape.capacity);
}
