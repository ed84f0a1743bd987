  let tile = tile_of(group);
  if tile.count == 0u {
    return;
  }
  let top = first_row_of(group);
