#include "bindings/common.h"

NB_MODULE(_core, m) {
  using namespace gpulane::bindings;
  m.doc() = "The native core of gpulane. Private: use the names in `gpulane`.";
  // Objects that daemon threads hold at exit are never freed, and the library prints nothing.
  nb::set_leak_warnings(false);
  bind_errors();
  bind_discover(m);
  bind_shader(m);
  bind_adapters(m);
  bind_metal(m);
  bind_dawn(m);
  bind_device(m);
  bind_resources(m);
  bind_submission(m);
  bind_recorder(m);
  bind_graph(m);
  bind_replay(m);
}
