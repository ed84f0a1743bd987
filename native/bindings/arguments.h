// From Python's values to the runtime's. The usual types are handled here; for any other, Python code in
// _compute/values.py gives the nearest plain one, or the error.
#pragma once

#include "bindings/objects.h"

namespace gpulane::bindings {

// "3.5", "a str": for the message of an error.
std::string describe_value(nb::handle value);

// The object itself if it is a dict, an empty one for None, and otherwise a copy of the mapping.
nb::dict to_dict(nb::handle mapping, const char* name);

shader::Number to_number(nb::handle value, std::string_view name);

// Null unless `value` is a graph's scalar. Throws if it is another recorder's.
const shader::Placeholder* to_placeholder(nb::handle value, uint64_t recorder);

Deadline to_deadline(nb::handle timeout_s);

// `recorder` is the one whose scalars may appear, or 0.
Call to_call(nb::handle kernel, nb::handle arguments, nb::handle threads, nb::handle workgroups,
             uint64_t recorder);

}  // namespace gpulane::bindings
