# Most of the build's time goes to parsing the same headers, so they are compiled once. A compiler cache
# does better without that. -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON also turns it off.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  return()
endif()

function(gpulane_precompile target)
  foreach(header algorithm array atomic chrono cmath condition_variable functional map memory mutex optional
                 set span stdexcept string thread unordered_map variant vector ${ARGN})
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

gpulane_precompile(gpulane_base)
get_property(layers GLOBAL PROPERTY GPULANE_LAYER_TARGETS)
list(REMOVE_ITEM layers gpulane_base)
foreach(layer ${layers})
  target_precompile_headers(${layer} REUSE_FROM gpulane_base)
endforeach()
if(GPULANE_BINDINGS)
  gpulane_precompile(_core nanobind/nanobind.h)
endif()
