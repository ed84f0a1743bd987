# Makes the library gpulane_`name` from native/`name`, whose CMakeLists.txt lists its files, on top of the
# layers `ARGN`. Its build fails if one of its files includes a header of any layer but these and those below.
function(gpulane_layer name)
  set(target gpulane_${name})
  add_library(${target} STATIC)
  gpulane_warnings(${target})
  set_property(GLOBAL APPEND PROPERTY GPULANE_LAYER_TARGETS ${target})

  set(allowed ${name})
  foreach(layer ${ARGN})
    target_link_libraries(${target} PUBLIC gpulane_${layer})
    get_target_property(below gpulane_${layer} GPULANE_ALLOWED_LAYERS)
    list(APPEND allowed ${below})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(TARGET ${target} PROPERTY GPULANE_ALLOWED_LAYERS ${allowed})
  add_custom_target(${target}_includes VERBATIM
                    COMMAND "${CMAKE_COMMAND}" "-DNATIVE=${PROJECT_SOURCE_DIR}/native" -DLAYER=${name}
                            "-DALLOWED=${allowed}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake")
  add_dependencies(${target} ${target}_includes)

  add_subdirectory(native/${name})
endfunction()
