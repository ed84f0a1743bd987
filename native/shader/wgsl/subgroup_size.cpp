#include "shader/wgsl.h"
#include "shader/wgsl/lexer.h"

namespace gpulane::shader {

std::string without_subgroup_size(std::string_view source) {
  using wgsl::Lexer;
  std::string out(source);
  try {
    for (Lexer lexer(source, 0); lexer.kind() != Lexer::Kind::end;) {
      size_t start = lexer.offset();
      bool attribute = lexer.symbol() == '@';
      lexer.advance();
      if (!attribute || lexer.text() != "subgroup_size") continue;
      lexer.advance();
      lexer.skip_group('(', ')');
      for (size_t i = start; i < lexer.offset(); ++i) {
        if (out[i] != '\n' && out[i] != '\r') out[i] = ' ';
      }
    }
  } catch (const wgsl::Fault&) {
    // Tint will refuse it too.
  }
  return out;
}

}  // namespace gpulane::shader
