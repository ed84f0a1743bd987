  let tile = tile_of(index);
  if tile.count == 0u {
    return;
  }
  let top = index % groups_across() * RESULTS;
