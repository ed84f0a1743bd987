#include "engines/vulkan/encoder.h"

#include "engines/vulkan/pipeline.h"

namespace gpulane::engine::vulkan {
namespace {

struct Scope {
  VkPipelineStageFlags stages = 0;
  VkAccessFlags reads = 0;
  VkAccessFlags writes = 0;

  constexpr Scope operator|(const Scope& other) const {
    return {stages | other.stages, reads | other.reads, writes | other.writes};
  }
};

constexpr Scope kCompute{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                         VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT, VK_ACCESS_SHADER_WRITE_BIT};
constexpr Scope kIndirect{VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, VK_ACCESS_INDIRECT_COMMAND_READ_BIT};
constexpr Scope kTransfer{VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT,
                          VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope kHost{VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT, VK_ACCESS_HOST_WRITE_BIT};

// What the commands up to the next barrier do.
Scope scope_of(std::span<const Command> commands) {
  Scope scope;
  for (const Command& command : commands) {
    if (std::holds_alternative<Barrier>(command)) break;
    if (auto* dispatch = std::get_if<Dispatch>(&command)) {
      scope = scope | (dispatch->indirect.buffer ? kCompute | kIndirect : kCompute);
    } else if (std::holds_alternative<Copy>(command) || std::holds_alternative<Clear>(command)) {
      scope = scope | kTransfer;
    }
  }
  return scope;
}

}  // namespace

void encode(const Context& vk, VkCommandBuffer out, const Encoding& encoding) {
  std::span<const Command> commands = encoding.commands;
  const Timers* timers = encoding.timers;
  VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, encoding.usage};
  check(vk.BeginCommandBuffer(out, &begin), "vkBeginCommandBuffer");
  if (timers && timers->copied) vk.CmdResetQueryPool(out, timers->queries, 0, 2 * timers->count);

  // Each barrier joins only the stages on its two sides; the chain of them orders all the rest. A program's
  // last one is before whatever may follow, so none is needed at the start.
  Scope before = scope_of(commands);
  auto barrier = [&](Scope after) {
    if (!after.stages) return;
    if (!before.stages) {
      before = after;
      return;
    }
    VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, before.writes,
                           after.reads | after.writes};
    vk.CmdPipelineBarrier(out, before.stages, after.stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
    before = after;
  };

  const VulkanPipeline* bound = nullptr;
  VkDescriptorSet bound_set = VK_NULL_HANDLE;
  uint32_t query = 0;
  size_t next_set = 0;
  for (size_t i = 0; i < commands.size(); ++i) {
    if (auto* dispatch = std::get_if<Dispatch>(&commands[i])) {
      auto* pipeline = static_cast<const VulkanPipeline*>(dispatch->pipeline);
      VkPipelineLayout layout = pipeline->layout.handle();
      if (pipeline != bound) vk.CmdBindPipeline(out, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle());
      VkDescriptorSet set = encoding.sets[next_set++];
      if (set && set != bound_set)
        vk.CmdBindDescriptorSets(out, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, nullptr);
      bound = pipeline;
      bound_set = set;
      if (auto size = static_cast<uint32_t>(dispatch->immediate.size())) {
        vk.CmdPushConstants(out, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, size, dispatch->immediate.data());
      }
      if (dispatch->indirect.buffer) {
        vk.CmdDispatchIndirect(out, handle_of(dispatch->indirect.buffer), dispatch->indirect.offset);
      } else {
        vk.CmdDispatch(out, dispatch->workgroups[0], dispatch->workgroups[1], dispatch->workgroups[2]);
      }
    } else if (auto* copy = std::get_if<Copy>(&commands[i])) {
      VkBufferCopy region{copy->from.offset, copy->to.offset, copy->from.size};
      vk.CmdCopyBuffer(out, handle_of(copy->from.buffer), handle_of(copy->to.buffer), 1, &region);
    } else if (auto* clear = std::get_if<Clear>(&commands[i])) {
      vk.CmdFillBuffer(out, handle_of(clear->range.buffer), clear->range.offset, clear->range.size, 0);
    } else if (std::holds_alternative<Barrier>(commands[i])) {
      barrier(scope_of(commands.subspan(i + 1)));
    } else if (timers) {
      // Written when everything before it has finished, at the beginning of a timer as at its end.
      vk.CmdWriteTimestamp(out, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timers->queries, query++);
    }
  }
  if (timers && timers->copied) {
    vk.CmdCopyQueryPoolResults(out, timers->queries, 0, query, handle_of(timers->copied.get()), 0,
                               sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    before = before | kTransfer;
  }
  VkPipelineStageFlags last_stages = before.stages ? before.stages : kTransfer.stages;
  barrier(kHost | kCompute | kIndirect | kTransfer);
  vk.CmdSetEvent(out, encoding.end_mark, last_stages);
  check(vk.EndCommandBuffer(out), "vkEndCommandBuffer");
}

}  // namespace gpulane::engine::vulkan
