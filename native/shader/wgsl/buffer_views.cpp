#include "shader/wgsl/buffer_views.h"

#include <algorithm>

namespace gpulane::shader::wgsl {
namespace {

using Sizes = std::vector<uint64_t>;

class ViewFinder {
 public:
  ViewFinder(Module& module, Resolver& resolver) : module_(module), resolver_(resolver) {}

  // Its callees have been scanned.
  void scan(uint32_t function) {
    const Declaration& declaration = module_.declarations()[function];
    Parser parser(module_, declaration.rest);
    Lexer& lexer = parser.lexer;
    std::vector<std::string_view> names = parameter_names(parser);
    Sizes& sizes = parameters_[function] = Sizes(names.size());
    locals_.clear();
    for (size_t i = 0; i < names.size(); ++i) locals_[names[i]].push_back(&sizes[i]);

    blocks_.assign(1, {});
    calls_.assign(1, {});
    while (lexer.kind() != Lexer::Kind::end && lexer.offset() < declaration.end) {
      if (lexer.kind() == Lexer::Kind::word) {
        read_word(parser);
      } else {
        read_symbol(lexer);
      }
    }
  }

  std::map<uint32_t, uint64_t> variables;

 private:
  // An open parenthesis, and the views that the function before it takes of its arguments.
  struct Call {
    const Sizes* views = nullptr;
    size_t argument = 0;
  };

  static std::vector<std::string_view> parameter_names(Parser& parser) {
    std::vector<std::string_view> names;
    for (parser.lexer.expect('('); !parser.lexer.accept(')'); parser.lexer.accept(',')) {
      read_attributes(parser.lexer);
      names.push_back(parser.lexer.expect_word());
      parser.lexer.expect(':');
      parser.type();
    }
    return names;
  }

  // Where the size is kept for the variable or the parameter that the expression there points to, if any.
  uint64_t* target_at(Lexer lexer) {
    while (lexer.accept('&') || lexer.accept('*') || lexer.accept('(')) continue;
    if (auto local = locals_.find(lexer.text()); local != locals_.end() && !local->second.empty())
      return local->second.back();
    std::optional<uint32_t> global = module_.find(lexer.text());
    return global ? &variables[*global] : nullptr;
  }

  void view(const Lexer& pointer, uint64_t bytes) {
    if (uint64_t* size = bytes ? target_at(pointer) : nullptr) *size = std::max(*size, bytes);
  }

  void start_argument(const Lexer& lexer) {
    Call& call = calls_.back();
    if (call.views && call.argument < call.views->size()) view(lexer, (*call.views)[call.argument++]);
  }

  uint64_t size_at(const Lexer& type) {
    try {
      return resolver_.type_at(type.offset())->size;
    } catch (const Fault&) {
      return 0;
    }
  }

  void read_word(Parser& parser) {
    Lexer& lexer = parser.lexer;
    Lexer next = lexer;
    next.advance();
    std::string_view word = lexer.text();
    std::optional<uint32_t> global = module_.find(word);
    if (!global && (word == "bufferView" || word == "bufferArrayView") && next.accept('<')) {
      parser.type();
      return view(lexer, size_at(next));
    }
    if (!global && (word == "array" || word.starts_with("subgroup_matrix_"))) {
      parser.type();  // its commas do not part arguments
      return;
    }
    lexer.advance();
    if (word == "let") {
      std::string_view name = lexer.expect_word();
      if (lexer.accept(':')) parser.type();
      uint64_t* target = lexer.accept('=') ? target_at(lexer) : nullptr;
      locals_[name].push_back(target);
      blocks_.back().push_back(name);
    } else if (global && parameters_.contains(*global) && lexer.accept('(')) {
      calls_.push_back({&parameters_[*global]});
      start_argument(lexer);
    }
  }

  void read_symbol(Lexer& lexer) {
    char symbol = lexer.symbol();
    lexer.advance();
    if (symbol == '(') calls_.emplace_back();
    if (symbol == ',') start_argument(lexer);
    if (symbol == ')' && calls_.size() > 1) calls_.pop_back();
    if (symbol == '{') blocks_.emplace_back();
    if (symbol == '}' && blocks_.size() > 1) {
      for (std::string_view name : blocks_.back()) locals_[name].pop_back();
      blocks_.pop_back();
    }
  }

  Module& module_;
  Resolver& resolver_;
  std::map<uint32_t, Sizes> parameters_;                       // by function
  std::map<std::string_view, std::vector<uint64_t*>> locals_;  // the innermost of each name is last
  std::vector<std::vector<std::string_view>> blocks_;          // the names that each open block declares
  std::vector<Call> calls_;
};

}  // namespace

std::map<uint32_t, uint64_t> largest_views(Module& module, Resolver& resolver, uint32_t entry) {
  std::string_view source = module.source();
  if (source.find("bufferView") == source.npos && source.find("bufferArrayView") == source.npos) return {};
  ViewFinder finder(module, resolver);
  std::vector<bool> seen(module.declarations().size());
  std::vector<uint32_t> functions;
  module.visit_in_order(entry, seen, [&](uint32_t declaration) {
    if (module.declarations()[declaration].kind == Declaration::Kind::function)
      functions.push_back(declaration);
  });
  for (uint32_t function : functions) finder.scan(function);
  return std::move(finder.variables);
}

}  // namespace gpulane::shader::wgsl
