/* A stand-in libnvidia-ml.so.1 for the real pynvml to load. It reads the folder $STAND_IN_GPUS:
 *   order      the minor numbers, in NVML's index order; absent means no driver
 *   N          the history of the GPU with minor N, a line for each change: EPOCH UTIL MEMORY_MIB
 *   N.FAULT    where this exists, the GPU is: lost, hang, crash, mig, no-energy or no-buffer
 *   attached   under a shared flock while any client is attached, as a GPU reset would find
 * Power is 100 W plus 3 W for each percent. The sample buffer holds 10 s, as the driver's does. */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

enum { OK, INVALID = 2, UNSUPPORTED, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15 };
enum { RING = 60, PERIOD_US = 166667, RESERVED_MIB = 308, TOTAL_MIB = 81920, CHANGES = 4096 };
typedef unsigned long long u64;
typedef struct { double time; unsigned util, mib; } change;
typedef struct { u64 stamp; union { unsigned ui; double d; } value; } sample;

static int minors[64], count, changes;
static change history[CHANGES];
static double started;

static const char *path(const char *format, int minor, const char *word) {
    static char whole[4096];
    int at = snprintf(whole, sizeof whole, "%s/", getenv("STAND_IN_GPUS"));
    snprintf(whole + at, sizeof whole - at, format, minor, word);
    return whole;
}
static int has(int minor, const char *fault) { return !access(path("%d.%s", minor, fault), F_OK); }
static double now(void) {
    struct timeval t;
    gettimeofday(&t, 0);
    return t.tv_sec + t.tv_usec / 1e6;
}
static int visit(int minor) {
    if (has(minor, "crash")) raise(SIGKILL);
    while (has(minor, "hang")) sleep(1);
    if (has(minor, "lost")) return LOST;
    FILE *file = fopen(path("%d", minor, 0), "r");
    change *c = history;
    *c++ = (change){started, 0, 0};
    while (file && c < history + CHANGES && fscanf(file, "%lf %u %u", &c->time, &c->util, &c->mib) == 3) c++;
    if (file) fclose(file);
    changes = c - history;
    return OK;
}
static change at(double time) {
    int i = changes - 1;
    while (i && history[i].time > time) i--;
    return history[i];
}
#define DEVICE int minor = (intptr_t)handle - 1, error = visit(minor); if (error) return error

int nvmlInitWithFlags(unsigned flags) {
    FILE *file = fopen(path("order", 0, 0), "r");
    if (!file) return NO_DRIVER;
    for (count = 0; count < 64 && fscanf(file, "%d", minors + count) == 1;) count++;
    fclose(file);
    flock(open(path("attached", 0, 0), O_CREAT | O_RDONLY, 0644), LOCK_SH);
    started = 1.7e9;
    return OK;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int error) { return "stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *n) { *n = count; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    if (index >= count) return INVALID;
    *handle = (void *)(intptr_t)(minors[index] + 1);
    return visit(minors[index]);
}
int nvmlDeviceGetName(void *handle, char *name, unsigned size) {
    DEVICE; snprintf(name, size, "Stand-in A100"); return OK;
}
int nvmlDeviceGetUUID(void *handle, char *uuid, unsigned size) {
    DEVICE; snprintf(uuid, size, "GPU-00000000-0000-0000-0000-%012d", minor); return OK;
}
int nvmlDeviceGetMinorNumber(void *handle, unsigned *number) { DEVICE; *number = minor; return OK; }
int nvmlDeviceGetMigMode(void *handle, unsigned *current, unsigned *pending) {
    DEVICE; *current = *pending = has(minor, "mig"); return OK;
}
int nvmlDeviceGetUtilizationRates(void *handle, unsigned *rates) {
    DEVICE;
    if (has(minor, "mig")) return UNSUPPORTED;
    rates[0] = at(now()).util; rates[1] = rates[0] / 2;
    return OK;
}
int nvmlDeviceGetSamples(void *handle, int kind, u64 after, int *type, unsigned *n, sample *out) {
    DEVICE;
    if (has(minor, "mig")) return UNSUPPORTED;
    if (has(minor, "no-buffer")) return NOT_FOUND;
    *type = 1;
    if (!out) { *n = RING; return OK; }
    u64 newest = (u64)(now() * 1e6) / PERIOD_US;
    unsigned filled = 0;
    for (u64 tick = newest - RING + 1; tick <= newest && filled < *n; tick++)
        if (tick * PERIOD_US > after)
            out[filled++] = (sample){tick * PERIOD_US, {at(tick * PERIOD_US / 1e6).util / (kind == 2 ? 2 : 1)}};
    *n = filled;
    return filled ? OK : NOT_FOUND;
}
int nvmlDeviceGetMemoryInfo_v2(void *handle, u64 *memory) {
    DEVICE;
    memory[1] = (u64)TOTAL_MIB << 20; memory[2] = (u64)RESERVED_MIB << 20;
    memory[4] = (u64)at(now()).mib << 20; memory[3] = memory[1] - memory[2] - memory[4];
    return OK;
}
int nvmlDeviceGetMemoryInfo(void *handle, u64 *memory) {
    DEVICE;
    memory[0] = (u64)TOTAL_MIB << 20; memory[2] = (u64)(at(now()).mib + RESERVED_MIB) << 20;
    memory[1] = memory[0] - memory[2];
    return OK;
}
int nvmlDeviceGetPowerUsage(void *handle, unsigned *milliwatts) {
    DEVICE; *milliwatts = 1000 * (100 + 3 * at(now()).util); return OK;
}
int nvmlDeviceGetTotalEnergyConsumption(void *handle, u64 *millijoules) {
    DEVICE;
    if (has(minor, "no-energy")) return UNSUPPORTED;
    double joules = 0;
    for (int i = 0; i < changes; i++)
        joules += (100 + 3 * history[i].util) * ((i + 1 < changes ? history[i + 1].time : now()) - history[i].time);
    *millijoules = joules * 1000;
    return OK;
}
