// A recorder as Python holds it.
#pragma once

#include "bindings/objects.h"
#include "runtime/graph/recorder.h"

namespace gpulane::bindings {

struct PyRecorder {
  explicit PyRecorder(const PyDevice& device) : core(device.device) {}

  Recorder core;
  nb::dict dtypes;  // by port; the core knows only their sizes
};

}  // namespace gpulane::bindings
