// Plain floats, row after row. A block only notes where it is, and each quad is loaded when it is used.
const BIASED = false;

fn load_block(row: Row, header: Header, b: u32) -> Block {
  return Block(vec4u(row.index, u32(row.up), b, 0u), vec4u(), vec2f(1.0), vec2f());
}

fn quad(block: Block, i: u32) -> vec4f {
  let row = Row(block.low.x, block.low.y != 0u);
#if RAGGED
  let columns = 32u * block.low.z + 4u * i + vec4u(0u, 1u, 2u, 3u);
  var values = vec4f();
  for (var j = 0u; j < 4u; j++) {  // unroll
    values[j] = one_weight(row, row.index * shape.k + min(columns[j], shape.k - 1u));
  }
  return select(vec4f(), values, columns < vec4u(shape.k));
#else
  return four_weights(row, row.index * block_count() + block.low.z, i);
#endif
}
