# The whole of gpulane under a sanitizer, and libFuzzer targets for the code that reads untrusted bytes.
# `tools/dev sanitize` builds it, with Clang.
cmake_minimum_required(VERSION 3.24...4.1)
project(gpulane_sanitized LANGUAGES CXX)

set(SANITIZER address CACHE STRING "address (with undefined behaviour, and the fuzzers) or thread")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(SANITIZER STREQUAL "address")
  # Not `function` or `vptr`: drivers' functions are bound at run time, and have no type information.
  set(flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=function,vptr -fno-sanitize-recover=all)
else()
  set(flags -fsanitize=thread)
endif()
add_compile_options(${flags} -gline-tables-only -D_GLIBCXX_ASSERTIONS)
add_link_options(${flags})
set(GPULANE_TESTING ON CACHE BOOL "" FORCE)
add_subdirectory(../.. gpulane)

if(SANITIZER STREQUAL "address")
  file(GLOB_RECURSE readers ../../native/shader/*.cpp)
  set_source_files_properties(${readers} TARGET_DIRECTORY gpulane_shader
                              PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  add_library(checks OBJECT check_signature.cpp)
  target_link_libraries(checks PUBLIC gpulane_core)
  foreach(name wgsl spirv cache)
    add_executable(fuzz_${name} fuzz_${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE checks)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
