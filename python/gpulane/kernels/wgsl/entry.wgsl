@compute @workgroup_size(THREADS)
#if FIXED_SUBGROUP
@subgroup_size(SUBGROUP_SIZE)
#endif
fn main(
  group: Group,
  @builtin(local_invocation_index) thread: u32,
#if SUBGROUPS
  @builtin(subgroup_id) subgroup: u32,
  @builtin(num_subgroups) subgroups: u32,
#endif
) {
#if SUBGROUPS
  run(group_index(group), thread, vec2u(subgroup, subgroups));
#else
  run(group_index(group), thread, vec2u());
#endif
}
