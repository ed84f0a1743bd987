#include "engines/vulkan/descriptor_sets.h"

#include "engines/vulkan/pipeline.h"

namespace gpulane::engine::vulkan {
namespace {

// A layout's stock never shrinks, so a long program does not draw on it.
constexpr size_t kMostBorrowed = 512;

Layout& layout_of(const Dispatch& dispatch) {
  return static_cast<VulkanPipeline*>(dispatch.pipeline)->layout;
}

}  // namespace

DescriptorSets::~DescriptorSets() {
  for (auto [layout, set] : borrowed_) layout->return_set(set);
}

void DescriptorSets::create(std::span<const Command> commands, bool once) {
  auto is_dispatch = [](const Command& command) { return std::holds_alternative<Dispatch>(command); };
  by_dispatch_.resize(std::ranges::count_if(commands, is_dispatch));
  once&& by_dispatch_.size() <= kMostBorrowed ? borrow(commands) : create_own(commands);
}

void DescriptorSets::borrow(std::span<const Command> commands) {
  borrowed_.reserve(by_dispatch_.size());
  auto next = by_dispatch_.begin();
  for (const Command& command : commands) {
    auto* dispatch = std::get_if<Dispatch>(&command);
    if (!dispatch) continue;
    VkDescriptorSet& set = *next++;
    if (dispatch->bindings.empty()) continue;
    Layout& layout = layout_of(*dispatch);
    borrowed_.emplace_back(&layout, set = layout.borrow_set());
    layout.write_set(set, dispatch->bindings);
  }
}

// Dispatches with the same layout and the same bindings share a set.
void DescriptorSets::create_own(std::span<const Command> commands) {
  std::map<Layout*, std::map<std::vector<Range>, std::vector<size_t>>> users;
  size_t index = 0;
  for (const Command& command : commands) {
    auto* dispatch = std::get_if<Dispatch>(&command);
    if (dispatch && !dispatch->bindings.empty())
      users[&layout_of(*dispatch)][dispatch->bindings].push_back(index);
    index += dispatch != nullptr;
  }
  rebinds_.resize(index);
  for (const auto& [layout, by_bindings] : users) {
    SetPool made = layout->create_sets(static_cast<uint32_t>(by_bindings.size()));
    pools_.push_back(std::move(made.pool));
    auto set = made.sets.begin();
    for (const auto& [bindings, dispatches] : by_bindings) {
      layout->write_set(*set, bindings);
      for (size_t dispatch : dispatches) by_dispatch_[dispatch] = *set;
      rebinds_[dispatches.front()] = std::ranges::any_of(bindings, &Range::parameter);
      ++set;
    }
  }
}

void DescriptorSets::rebind(std::span<const Command> commands) {
  size_t index = 0;
  for (const Command& command : commands) {
    auto* dispatch = std::get_if<Dispatch>(&command);
    if (dispatch && rebinds_[index])
      layout_of(*dispatch).write_set(by_dispatch_[index], dispatch->bindings, /*only_parameters=*/true);
    index += dispatch != nullptr;
  }
}

}  // namespace gpulane::engine::vulkan
