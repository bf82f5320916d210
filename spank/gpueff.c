/* gpueff's optional Slurm plugin. It passes four options on to the prolog, as SPANK_GPUEFF_*, and
 * tells the job where its mark file is. It decides nothing, and no error of its own fails a job. */
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>

SPANK_PLUGIN(gpueff, 1)

enum { OPTIONS = 4 };
static const char *variables[OPTIONS] = {"GPUEFF_READY", "GPUEFF_CHECKPOINT", "GPUEFF_KIND", "GPUEFF_MAIL"};
static char values[OPTIONS][4096];

static int remember(int index, const char *value, int remote) {
    snprintf(values[index], sizeof values[index], "%s", value ? value : "");
    return 0;
}

static struct spank_option options[OPTIONS] = {
    {"gpueff-ready", "PATTERN|URL", "The line of output, or loopback URL, that shows the job is ready.", 1, 0, remember},
    {"gpueff-checkpoint", "GLOB|FOLDER/|line:PATTERN", "What shows that a checkpoint is complete.", 1, 1, remember},
    {"gpueff-kind", "batch|service|interactive", "What kind of job this is.", 1, 2, remember},
    {"gpueff-mail", "yes|no", "Whether you want gpueff's mail about this job.", 1, 3, remember},
};

int slurm_spank_init(spank_t spank, int argc, char **argv) {
    for (int i = 0; i < OPTIONS; i++) spank_option_register(spank, &options[i]);
    return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv) {
    if (spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR)
        for (int i = 0; i < OPTIONS; i++)
            if (*values[i]) spank_job_control_setenv(spank, variables[i], values[i], 1);
    return ESPANK_SUCCESS;
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv) {
    uint32_t job;
    char path[64];
    if (spank_get_item(spank, S_JOB_ID, &job) == ESPANK_SUCCESS) {
        snprintf(path, sizeof path, "/run/gpueff/marks/%u", job);
        spank_setenv(spank, "GPUEFF_MARKS", path, 1);
    }
    return ESPANK_SUCCESS;
}
