# _gpulane_testing lets tests reach parts of the core without a device. It is built only with GPULANE_TESTING,
# and has its own copy of the core. It shares _core's domain so that it can extend _core's classes.
nanobind_add_module(_gpulane_testing STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN gpulane
  module.cpp
  "$<FILTER:$<TARGET_OBJECTS:_core>,INCLUDE,/(any_thread|common|shader)[.]cpp>"
)
target_link_libraries(_gpulane_testing PRIVATE gpulane_core)
gpulane_warnings(_gpulane_testing)
install(TARGETS _gpulane_testing LIBRARY DESTINATION .)
