# The core's unit tests. They are not installed, and are built only when the target is asked for.
set(GPULANE_DOCTEST_DIR "" CACHE PATH "The folder that holds doctest/doctest.h, if the compiler does not find it")

add_executable(core_tests EXCLUDE_FROM_ALL
  fake_gpu.cpp
  rig.cpp
  test_graphs.cpp
  test_job_deadlines.cpp
  test_job_failures.cpp
  test_job_order.cpp
  test_memory.cpp
  test_planning.cpp
)
target_include_directories(core_tests SYSTEM PRIVATE ${GPULANE_DOCTEST_DIR})
target_compile_definitions(core_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# The tests themselves take far longer to optimise than to run.
target_compile_options(core_tests PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O0>)
target_link_libraries(core_tests PRIVATE gpulane_runtime)
gpulane_warnings(core_tests)
