#include "shader/spirv/aliases.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"

namespace gpulane::shader::spirv {
namespace {

// A binding's type decides how many bytes are bound. So it is runtime-sized if any variable is, and otherwise
// the largest.
bool binds_more(const Type& a, const Type& b) {
  if (a.runtime_sized() != b.runtime_sized()) return a.runtime_sized();
  return !a.runtime_sized() && a.size > b.size;
}

}  // namespace

void merge_aliases(Signature& signature) {
  std::map<std::pair<uint32_t, uint32_t>, std::vector<Binding>> places;
  for (Binding& variable : std::exchange(signature.bindings, {}))
    places[{variable.group, variable.binding}].push_back(std::move(variable));

  for (auto& [place, variables] : places) {
    for (size_t i = 1; i < variables.size(); ++i) {
      if (variables[i].space != variables[0].space) {
        fail(ErrorKind::compile, "The entry point ", quote(signature.entry), " uses set ", place.first,
             ", binding ", place.second, " both as a uniform buffer and as a storage buffer.");
      }
      if (binds_more(*variables[i].type, *variables[0].type)) std::swap(variables[i], variables[0]);
    }
    variables[0].writable = std::ranges::any_of(variables, &Binding::writable);
  }
  for (Binding& variable : std::exchange(signature.unused, {})) {
    auto found = places.find({variable.group, variable.binding});
    bool alias = found != places.end() && variable.type && variable.space == found->second[0].space;
    (alias ? found->second : signature.unused).push_back(std::move(variable));
  }
  for (auto& [place, variables] : places) {
    signature.bindings.push_back(std::move(variables[0]));
    signature.bindings.back().aliases.assign(variables.begin() + 1, variables.end());
  }
}

void drop_ambiguous_names(Signature& signature) {
  std::map<std::string, std::set<const Binding*>> owners;
  if (signature.immediate) owners[signature.immediate->name].insert(&*signature.immediate);
  for (const Binding& binding : signature.bindings) {
    owners[binding.name].insert(&binding);
    for (const Binding& alias : binding.aliases) owners[alias.name].insert(&binding);
  }
  for (Binding& binding : signature.unused) {
    if (owners.contains(binding.name)) binding.name.clear();
  }
  for (Binding& binding : signature.bindings) {
    if (owners[binding.name].size() > 1) binding.name.clear();
    for (Binding& alias : binding.aliases) {
      if (owners[alias.name].size() > 1) alias.name.clear();
      if (binding.name.empty()) binding.name = alias.name;
    }
  }
}

}  // namespace gpulane::shader::spirv
