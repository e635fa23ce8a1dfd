// Prints the rigs that a container or a virtual machine may withhold, and that this machine has.
// It shares no code with the crate or its tests, so a fault in those cannot excuse a test.

#include <grp.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static bool becomes_an_ordinary_user(void) {
    if (geteuid() != 0) return true;
    return !setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY) && !prctl(PR_SET_DUMPABLE, 1L);
}

static bool opens(__u32 type, __u64 config) {
    struct perf_event_attr attr = {
        .size = PERF_ATTR_SIZE_VER0, .type = type, .config = config, .exclude_kernel = 1, .exclude_hv = 1,
    };
    return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0L) >= 0;
}

static bool opens_a_software_event(void) { return opens(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS); }

static bool opens_a_hardware_event(void) { return opens(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS); }

static bool can_be_traced(void) { return !ptrace(PTRACE_TRACEME, 0, NULL, NULL); }

static bool installs_a_filter(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {.len = 1, .filter = &allow};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

// An attempt has a process of its own, because a sandbox may answer by killing it.
static bool report(const char *rig, bool (*attempt)(void)) {
    int status = -1;
    pid_t child = fork();
    if (child == 0) _exit(!attempt());
    if (child > 0) waitpid(child, &status, 0);
    if (status == 0) puts(rig);
    return status == 0;
}

int main(void) {
    // Tests also run as an ordinary user, who may be denied what root is not.
    if (report("ordinary-user", becomes_an_ordinary_user)) becomes_an_ordinary_user();
    report("perf-events", opens_a_software_event);
    report("pmu", opens_a_hardware_event);
    bool has_ptrace = report("ptrace", can_be_traced);
    if (report("seccomp", installs_a_filter) && has_ptrace) puts("simulator");
}
