#include "shader/host_layout.h"

#include "shader/host_layout/rules.h"

namespace gpulane::shader {

std::optional<LayoutProblem> layout_problem(const Type& type, const HostLayout& host) {
  using namespace layout;
  Summaries summaries;
  const ItemType& item = host.item;
  std::optional<Scalar> given = item.runs.size() == 1 ? item.runs[0].scalar : std::nullopt;
  Problem problem;
  if (item.structured) {
    problem = structured_problem(type, host, summaries);
  } else if (given && given == summaries.of(type).only) {
    problem = shape_problem(type, host, summaries);
  } else {
    problem = dtype_problem(type, host, summaries);
  }
  if (Problem size = size_problem(type, host.bytes)) return graver(std::move(problem), std::move(size));
  return problem ? problem : surplus_problem(type, host);
}

std::optional<std::string> layout_mismatch(const Type& type, const HostLayout& host) {
  std::optional<LayoutProblem> problem = layout_problem(type, host);
  return problem && problem->refused() ? std::optional(problem->text()) : std::nullopt;
}

}  // namespace gpulane::shader
