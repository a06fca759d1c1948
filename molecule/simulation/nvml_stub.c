/* libnvidia-ml.so.1 for simulated cards, built against the real nvml.h.
 *
 * $SIMULATED_GPUS (default /etc/simulated-gpus) is a folder. Its file `cards` is written by hardware.py.
 * Each file in its `holds` is named PID_UUID, and says how many bytes that process holds there.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct nvmlDevice_st {
  char uuid[64], state[8], name[96];
  int major, minor_capability, bus, minor, nvlink, socket;
  unsigned long long total, reserved, unlisted;
};
static struct nvmlDevice_st cards[128];
static unsigned count;
static char driver[32], unsupported[2048];

#define SUPPORTED if (strstr(unsupported, __func__)) return NVML_ERROR_NOT_SUPPORTED
#define WORKING(card) SUPPORTED; if (!strcmp((card)->state, "lost")) return NVML_ERROR_GPU_IS_LOST

static const char *path(const char *name, const char *file) {
  static char text[1024];
  const char *folder = getenv("SIMULATED_GPUS");
  snprintf(text, sizeof text, "%s/%s%s", folder ? folder : "/etc/simulated-gpus", name, file);
  return text;
}

/* As with the real driver, a card that the device filter denies vanishes, and the rest count from 0. */
static int denied(int minor) {
  char node[32];
  snprintf(node, sizeof node, "/dev/nvidia%d", minor);
  int descriptor = open(node, O_RDWR);
  if (descriptor >= 0) close(descriptor);
  return descriptor < 0 && errno == EPERM;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
  int error;
  FILE *file = fopen(path("cards", ""), "r");
  if (!file) return NVML_ERROR_DRIVER_NOT_LOADED;
  if (fscanf(file, "%31s %d %2047s", driver, &error, unsupported) != 3) error = NVML_ERROR_UNKNOWN;
  for (count = 0;;) {
    nvmlDevice_t c = &cards[count];
    if (fscanf(file, "%63s %7s %d.%d %d %d %llu %llu %llu %d %d %95[^\n]", c->uuid, c->state, &c->major,
               &c->minor_capability, &c->bus, &c->minor, &c->total, &c->reserved, &c->unlisted, &c->nvlink,
               &c->socket, c->name) != 12)
      break;
    count += !denied(c->minor);
  }
  fclose(file);
  return error;
}

nvmlReturn_t nvmlShutdown(void) { SUPPORTED; return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *to, unsigned size) { SUPPORTED; snprintf(to, size, "%s", driver); return 0; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *to) { SUPPORTED; *to = atoi(driver) >= 580 ? 13000 : 12020; return 0; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *to) { SUPPORTED; *to = count; return 0; }
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *to) { SUPPORTED; *to = &cards[index]; return 0; }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t c, char *to, unsigned size) { SUPPORTED; snprintf(to, size, "%s", c->uuid); return 0; }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t c, char *to, unsigned size) { WORKING(c); snprintf(to, size, "%s", c->name); return 0; }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t c, unsigned *to) { WORKING(c); *to = c->minor; return 0; }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t c, nvmlPciInfo_t *to) { SUPPORTED; to->bus = c->bus; return 0; }

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t c, int *major, int *minor) {
  WORKING(c);
  *major = c->major, *minor = c->minor_capability;
  return 0;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t c, unsigned *now, unsigned *pending) {
  WORKING(c);
  *now = *pending = !strcmp(c->state, "mig");
  return c->major >= 8 && !c->minor_capability ? 0 : NVML_ERROR_NOT_SUPPORTED;
}

static unsigned holders(nvmlDevice_t c, nvmlProcessInfo_t *found) {
  unsigned listed = 0;
  DIR *folder = opendir(path("holds", ""));
  for (struct dirent *entry; folder && listed < 256 && (entry = readdir(folder));) {
    int pid = atoi(entry->d_name);
    if (!pid || !strstr(entry->d_name, c->uuid) || (kill(pid, 0) && errno == ESRCH)) continue;
    FILE *file = fopen(path("holds/", entry->d_name), "r");
    found[listed] = (nvmlProcessInfo_t){.pid = pid};
    if (file) listed += fscanf(file, "%llu", &found[listed].usedGpuMemory) == 1, fclose(file);
  }
  if (folder) closedir(folder);
  return listed;
}

static unsigned long long used(nvmlDevice_t c) {
  nvmlProcessInfo_t found[256];
  unsigned long long sum = c->unlisted;
  for (unsigned n = holders(c, found); n--;) sum += found[n].usedGpuMemory;
  return sum;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t c, nvmlMemory_v2_t *to) {
  WORKING(c);
  to->total = c->total, to->reserved = c->reserved, to->used = used(c), to->free = c->total - c->reserved - to->used;
  return 0;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t c, nvmlMemory_t *to) {
  if (strstr(unsupported, "nvmlDeviceGetMemoryInfo,")) return NVML_ERROR_NOT_SUPPORTED;
  if (!strcmp(c->state, "lost")) return NVML_ERROR_GPU_IS_LOST;
  to->total = c->total, to->used = c->reserved + used(c), to->free = c->total - to->used;
  return 0;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t c, unsigned *size, nvmlProcessInfo_t *to) {
  WORKING(c);
  nvmlProcessInfo_t found[256];
  unsigned room = *size;
  if ((*size = holders(c, found)) > room) return NVML_ERROR_INSUFFICIENT_SIZE;
  if (*size) memcpy(to, found, *size * sizeof *to);
  return 0;
}

/* A card that someone holds is at work. */
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t c, nvmlUtilization_t *to) { WORKING(c); to->gpu = used(c) > c->unlisted ? 87 : 0; return 0; }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t c, nvmlTemperatureSensors_t sensor, unsigned *to) { WORKING(c); *to = used(c) > c->unlisted ? 71 : 34; return 0; }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t c, unsigned *to) { WORKING(c); *to = used(c) > c->unlisted ? 250500 : 21000; return 0; }

/* A limit is the file power-UUID in `holds`, and persistence mode is persistent-UUID. A reboot empties that folder. */
static nvmlReturn_t note(const char *kind, nvmlDevice_t c, unsigned value) {
  FILE *file = geteuid() ? NULL : fopen(path(kind, c->uuid), "w");
  if (!file) return NVML_ERROR_NO_PERMISSION;
  fprintf(file, "%u", value);
  return fclose(file);
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t c, unsigned *least, unsigned *most) { WORKING(c); *least = 100000, *most = 350000; return 0; }
nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t c, unsigned *to) { WORKING(c); *to = 350000; return 0; }
nvmlReturn_t nvmlDeviceSetPowerManagementLimit(nvmlDevice_t c, unsigned limit) { WORKING(c); return note("holds/power-", c, limit); }
nvmlReturn_t nvmlDeviceSetPersistenceMode(nvmlDevice_t c, nvmlEnableState_t on) { WORKING(c); return note("holds/persistent-", c, on); }

/* Link n leads to card n. */
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t c, unsigned link, nvmlEnableState_t *to) {
  WORKING(c);
  *to = c->nvlink < 0 || (link < count && &cards[link] != c && cards[link].nvlink == c->nvlink);
  return c->nvlink ? 0 : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t c, unsigned link, nvmlPciInfo_t *to) {
  WORKING(c);
  to->bus = c->nvlink < 0 ? 0xc0 : cards[link].bus;
  return 0;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t c, unsigned link, nvmlIntNvLinkDeviceType_t *to) {
  WORKING(c);
  *to = c->nvlink < 0 ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  return 0;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t *to) {
  WORKING(a);
  *to = a->socket == b->socket ? NVML_TOPOLOGY_HOSTBRIDGE : NVML_TOPOLOGY_SYSTEM;
  return 0;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuP2PCapsIndex_t what, nvmlGpuP2PStatus_t *to) {
  WORKING(a);
  int linked = a->nvlink && a->nvlink == b->nvlink;
  *to = linked || (!strcmp(a->name, b->name) && !strstr(a->name, "GeForce")) ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
  return 0;
}
