#include "runtime/graph/ports.h"

namespace gpulane {
namespace {

void claim(std::set<std::string>& names, const std::string& name) {
  if (!names.insert(name).second)
    fail(ErrorKind::argument, "The name ", quote(name), " has already been declared in this recorder.");
}

}  // namespace

Ports::Ports()
    : all_{{Port::Kind::scratch}, {Port::Kind::input}, {.kind = Port::Kind::output, .zero = true}} {}

uint32_t Ports::add(Port port) {
  if (port.kind != Port::Kind::scratch)
    claim(port.kind == Port::Kind::output ? output_names_ : given_names_, port.name);
  by_kind_[static_cast<size_t>(port.kind)].push_back(size());
  all_.push_back(std::move(port));
  return size() - 1;
}

uint32_t Ports::add_scalar(ScalarPort scalar) {
  claim(given_names_, scalar.name);
  scalars_.push_back(std::move(scalar));
  return static_cast<uint32_t>(scalars_.size() - 1);
}

std::string Ports::describe(uint32_t index) const {
  const char* kinds[] = {"input ", "output ", "scratch ", "parameter "};
  return concat(kinds[static_cast<size_t>(all_[index].kind)], quote(all_[index].name));
}

}  // namespace gpulane
