# Builds alone, or as a part of gpulane's own build.
cmake_minimum_required(VERSION 3.24...4.1)
project(square LANGUAGES CXX)

if(NOT TARGET gpulane_core)
  set(GPULANE_BINDINGS OFF CACHE BOOL "")
  add_subdirectory(../.. gpulane EXCLUDE_FROM_ALL)
endif()

add_executable(square square.cpp)
target_link_libraries(square PRIVATE gpulane_core)
