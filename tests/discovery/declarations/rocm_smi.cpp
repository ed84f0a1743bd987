#include <rocm_smi/rocm_smi.h>

#include "discover/linux/rocm_smi_api.h"
#include "same.h"

using namespace gpulane::discover::rocm_smi;

SAME(kPermission, RSMI_STATUS_PERMISSION);
SAME(kInitError, RSMI_STATUS_INIT_ERROR);
SAME(kThreadOnlyMutex, RSMI_INIT_FLAG_THRAD_ONLY_MUTEX);

SAME(sizeof(Version), sizeof(rsmi_version_t));
SAME_FIELD(Version, major, rsmi_version_t, major);
SAME_FIELD(Version, minor, rsmi_version_t, minor);
SAME_FIELD(Version, patch, rsmi_version_t, patch);

SAME_FUNCTION(Init, rsmi_init);
SAME_FUNCTION(GetVersion, rsmi_version_get);
SAME_FUNCTION(GetCount, rsmi_num_monitor_devices);
SAME_FUNCTION(GetAddress, rsmi_dev_pci_id_get);
SAME_FUNCTION(GetMarketName, rsmi_dev_market_name_get);
SAME_FUNCTION(GetName, rsmi_dev_name_get);
