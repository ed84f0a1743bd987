#include "shader/wgsl/matrix_loads.h"

#include <algorithm>

#include "shader/types.h"

namespace gpulane::shader::wgsl {
namespace {

using Kind = Declaration::Kind;

std::optional<uint32_t> find(const Module& module, std::string_view name, Kind kind) {
  std::optional<uint32_t> found = module.find(name);
  return found && module.declarations()[*found].kind == kind ? found : std::nullopt;
}

// From a type's name to its definition, through aliases, which may form a cycle.
Lexer through_aliases(const Module& module, Lexer type) {
  for (uint32_t steps = 0; steps < kDeepestType; ++steps) {
    std::optional<uint32_t> alias = find(module, type.text(), Kind::alias);
    if (!alias) break;
    type = Lexer(module.source(), module.declarations()[*alias].rest);
    type.advance();
  }
  return type;
}

}  // namespace

void find_matrix_gathers(const Module& module, const Declaration& function, std::set<MatrixGather>& found) {
  Lexer lexer(module.source().substr(0, function.end), function.rest);
  while (lexer.kind() != Lexer::Kind::end) {
    bool load = lexer.text() == "subgroupMatrixLoad";
    lexer.advance();
    if (!load || !lexer.accept('<')) continue;
    Lexer matrix = through_aliases(module, lexer);
    std::string_view gathering = matrix.text() == "subgroup_matrix_right" ? "row_major" : "col_major";
    matrix.advance();
    matrix.accept('<');
    std::string_view component = through_aliases(module, matrix).text();

    while (lexer.kind() != Lexer::Kind::end && !lexer.text().ends_with("_major")) lexer.advance();
    if (lexer.text() != gathering) continue;
    while (lexer.kind() != Lexer::Kind::end && !lexer.accept('(')) lexer.advance();
    found.insert({lexer.accept('&') ? find(module, lexer.text(), Kind::variable) : std::nullopt,
                  component.ends_with("32")   ? 4u
                  : component.ends_with("16") ? 2u
                                              : 1u});
  }
}

uint32_t widest_in_vec3_arrays(const Type& type) {
  uint32_t widest = 0;
  std::set<const Type*> seen;  // structs may share a type exponentially often
  for (std::vector<const Type*> waiting{&type}; !waiting.empty();) {
    const Type& next = *waiting.back();
    waiting.pop_back();
    if (!seen.insert(&next).second) continue;
    for (const Member& member : next.members) waiting.push_back(member.type.get());
    if (next.kind != Type::Kind::array) continue;
    if (next.element->kind == Type::Kind::vector && next.element->count == 3)
      widest = std::max(widest, size_of(next.element->scalar));
    waiting.push_back(next.element.get());
  }
  return widest;
}

}  // namespace gpulane::shader::wgsl
