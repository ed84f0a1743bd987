target_sources(gpulane_shader PRIVATE
  cache/entry_format.cpp
  cache/sha256.cpp
  disk_cache.cpp
  host_layout.cpp
  msl_parameters.cpp
  numbers.cpp
  packing.cpp
  selection.cpp
  spirv/constants.cpp
  spirv/limits.cpp
  spirv/module.cpp
  spirv/rebind.cpp
  spirv/reflect.cpp
  spirv/types.cpp
  spirv/validation_copy.cpp
  types.cpp
  wgsl/arithmetic.cpp
  wgsl/builtins.cpp
  wgsl/evaluate.cpp
  wgsl/layout.cpp
  wgsl/lexer.cpp
  wgsl/limits.cpp
  wgsl/loop_variables.cpp
  wgsl/module.cpp
  wgsl/parser.cpp
  wgsl/reflect.cpp
  wgsl/subgroup_size.cpp
)
if(WIN32)
  target_sources(gpulane_shader PRIVATE cache/access_windows.cpp cache/folder_windows.cpp)
else()
  target_sources(gpulane_shader PRIVATE cache/folder_posix.cpp)
endif()
