#include "adapters/survey.h"

#include "base/text.h"
#include "discover/discover.h"
#include "discover/identity.h"
#include "discover/parse.h"
#include "runtime/open.h"

namespace gpulane::adapters {
namespace {

discover::Identity identity_of(const Adapter& adapter) {
  discover::Identity identity{{}, adapter.luid, discover::to_pci_address(adapter.pci_address.value_or(""))};
  if (adapter.uuid) identity.uuids.push_back(hex(*adapter.uuid));
  return identity;
}

}  // namespace

std::vector<Gpu> discover_gpus() {
  using discover::Health;
  discover::Request request;
  request.settings = discover::Settings::from_environment(&request.overhead_bytes);
  discover::Report report = discover::discover(request);
  std::vector<Gpu> gpus;
  for (size_t i = 0; i < report.readings.size(); ++i) {
    const discover::Gpu& found = report.inventory->gpus[i];
    const discover::Reading& now = report.readings[i];
    Gpu& gpu = gpus.emplace_back(Gpu{found.id, found.name, found.identity});
    if (const discover::Exclusion& why = now.exclusion)
      gpu.excluded = concat(why.reason, why.remedy.empty() ? "" : " ", why.remedy);
    gpu.free_bytes = now.memory.free;
    gpu.integrated = found.integrated.value_or(false);
    gpu.degraded = now.condition.health == Health::degraded;
    gpu.blocked = now.condition.health == Health::failed || !now.condition.holders.empty();
  }
  return gpus;
}

Survey survey(std::vector<Gpu> gpus, bool software_installed) {
  AdapterList list = list_adapters();
  std::vector<discover::Identity> offered, discovered;
  for (const Adapter& adapter : list.adapters) offered.push_back(identity_of(adapter));
  for (const Gpu& gpu : gpus) discovered.push_back(gpu.identity);
  std::vector<std::optional<std::string>> ids;
  for (std::optional<size_t> place : discover::join_adapters(std::move(offered), discovered))
    ids.push_back(place ? std::optional(gpus[*place].id) : std::nullopt);
  return {std::move(gpus), std::move(list.adapters), std::move(ids), std::move(list.problems),
          software_installed};
}

}  // namespace gpulane::adapters
