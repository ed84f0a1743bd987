execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN gpulane
  adapters.cpp
  any_thread.cpp
  arguments.cpp
  common.cpp
  dawn.cpp
  device.cpp
  discover.cpp discover_rows.cpp
  graph.cpp
  layout.cpp
  metal.cpp
  module.cpp
  recorder.cpp
  replay.cpp
  request.cpp
  resources.cpp
  shader.cpp
  sharing.cpp
  submission.cpp
  survey.cpp
  transfers.cpp
)
target_link_libraries(_core PRIVATE gpulane_core)
gpulane_warnings(_core)
install(TARGETS _core LIBRARY DESTINATION gpulane)

if(GPULANE_TESTING)
  add_subdirectory(../../tests/native_hooks "${PROJECT_BINARY_DIR}/native_hooks")
endif()

# nanobind is linked in, and its licence asks that its notice go along.
if(SKBUILD_METADATA_DIR)
  file(GLOB notice "${NB_DIR}-*.dist-info/licenses/LICENSE")
  install(FILES ${notice} DESTINATION "${SKBUILD_METADATA_DIR}/licenses/nanobind")
endif()
