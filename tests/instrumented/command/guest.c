// Programs that could tell that they are translated. Each prints what it saw, and the tests compare
// that with a native run. The first argument picks one.

#define _GNU_SOURCE
#include <cpuid.h>
#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

extern char **environ;
static char **arguments;

// Two million instructions, in a function that the tests look for.
__attribute__((noinline)) void *spin(void *unused) {
    long rounds = 1000000;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds));
    return unused;
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, 0);
}

static void print_status(pid_t child, int options) {
    int status;
    waitpid(child, &status, options);
    printf("status %x\n", status);
}

static void identity(void) {
    char path[4096] = {0};
    printf("%s\n", readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : "none");
    for (char **it = arguments; *it; it++) puts(*it);
    for (char **it = environ; *it; it++) puts(*it);
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *it; (it = readdir(descriptors));) puts(it->d_name);
    printf("%p %p %p\n", (void *)path, malloc(1), malloc(1 << 20));
}

static char *guarded;
static int skipped;

static void on_fault(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    printf("signal %d at %llx about %p, r11 %llx, rsi %llx, rcx %llx\n", signal, registers[REG_RIP], info->si_addr,
           registers[REG_R11], registers[REG_RSI], registers[REG_RCX]);
    registers[REG_RIP] += skipped;
}

#define RAISE(length, code) \
    skipped = length;       \
    __asm__ volatile("mov $0x11, %%r11; mov $0x22, %%esi; xor %%ecx, %%ecx;" code ::: "r11", "rsi", "rax", "rcx", "rdx", "memory")

static const int constant = 1;

static void faults(void) {
    int signals[] = {SIGSEGV, SIGILL, SIGFPE, SIGTRAP};
    for (int at = 0; at < 4; at++) handle(signals[at], on_fault, 0);
    __asm__("" ::"m"(constant));
    RAISE(2, "mov (%%rcx), %%eax");
    RAISE(2, "call *(%%rcx)");
    RAISE(6, "incl constant(%%rip)");
    RAISE(2, "div %%ecx");
    RAISE(2, "ud2");
    RAISE(0, "int3");
}

static sigjmp_buf recovery;

static void recover(int signal, siginfo_t *info, void *context) {
    siglongjmp(recovery, 1);
}

static int descend(int depth) {
    volatile char frame[200] = {depth};
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void overflow(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, 0);
    handle(SIGSEGV, recover, SA_ONSTACK);
    puts(sigsetjmp(recovery, 1) || !descend(0) ? "recovered" : "returned");
    handle(SIGSEGV, on_fault, SA_ONSTACK);
#define WITH_NO_STACK(code) "lea 1f(%%rip), %%rax; mov %%rsp, %%rdx; mov $4096, %%esp;" code "; 1: mov %%rdx, %%rsp"
    RAISE(5, WITH_NO_STACK("call 1f"));
    RAISE(2, WITH_NO_STACK("call *%%rax"));
    RAISE(1, WITH_NO_STACK("ret"));
}

static int pipe_ends[2];

static void feed(int signal, siginfo_t *info, void *context) {
    if (write(pipe_ends[1], "x", 1) != 1) abort();
}

static void interruptions(void) {
    if (pipe(pipe_ends)) abort();
    for (int restarts = 1; restarts >= 0; restarts--) {
        handle(SIGALRM, feed, restarts ? SA_RESTART : 0);
        // It repeats, in case the first comes before the call.
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 100000}, {0, 100000}}, 0);
        char byte;
        int result = restarts ? read(pipe_ends[0], &byte, 1) : pause();
        printf("%d %d\n", result, result < 0 ? errno : 0);
    }
}

static void say(int signal, siginfo_t *info, void *context) {
    printf("signal %d with %d\n", signal, info->si_value.sival_int);
}

// New code runs while everything is blocked, and that must change neither the mask nor a handler.
static void masks(void) {
    sigset_t all, now;
    sigfillset(&all);
    handle(SIGTRAP, say, 0);
    handle(SIGRTMIN + 3, say, 0);
    sigprocmask(SIG_BLOCK, &all, 0);
    for (int value = 1; value <= 3; value++) sigqueue(getpid(), SIGRTMIN + 3, (union sigval){.sival_int = value});
    sigprocmask(SIG_BLOCK, 0, &now);
    printf("%d %.3f\n", sigismember(&now, SIGTRAP), strtod("1.5e3", 0));
    sigprocmask(SIG_UNBLOCK, &all, 0);
    raise(SIGTRAP);
}

static void jobs(void) {
    if (pipe(pipe_ends)) abort();
    pid_t child = fork();
    if (child == 0) {
        char byte;
        raise(SIGSTOP);
        _exit(read(pipe_ends[0], &byte, 1) + 6);
    }
    print_status(child, WUNTRACED);
    kill(child, SIGCONT);
    print_status(child, WCONTINUED);
    feed(0, 0, 0);
    print_status(child, 0);
}

static int (*volatile generated)(void);
static pthread_barrier_t turn;

static void *call_generated(void *unused) {
    for (int round = 0; round < 3; round++) {
        pthread_barrier_wait(&turn);
        printf("other thread: %d\n", generated());
        pthread_barrier_wait(&turn);
    }
    return unused;
}

__attribute__((noinline, noipa, aligned(16))) static int patched(void) {
    return 1;
}

static void rewrite(char *code, int protection) {
    pthread_t other;
    generated = (int (*)(void))code;
    pthread_barrier_init(&turn, 0, 2);
    pthread_create(&other, 0, call_generated, 0);
    for (char value = 7; value < 10; value++) {
        void *page = (void *)((long)code & -4096);
        mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
        memcpy(code, (char[]){0xb8, value, 0, 0, 0, 0xc3}, 6);
        mprotect(page, 4096, protection);
        printf("this thread: %d\n", generated());
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    pthread_join(other, 0);
}

static void rewriting(void) {
    char *page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    rewrite(page, PROT_READ | PROT_WRITE | PROT_EXEC);
    rewrite(page, PROT_READ | PROT_EXEC);
    rewrite((char *)patched, PROT_READ | PROT_EXEC);
    handle(SIGSEGV, recover, 0);
    generated = (int (*)(void))page;
    generated();
    mprotect(page, 4096, PROT_READ);
    puts(sigsetjmp(recovery, 1) || !generated() ? "not executable" : "ran");
}

// A System V segment takes the place of a file, of which only the second page has run.
static void overlaid(void) {
    int file = memfd_create("code", 0), segment = shmget(IPC_PRIVATE, 8192, 0700);
    pwrite(file, "\xb8\1\0\0\0\xc3", 6, 4096);
    char *pages = mmap(0, 8192, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    generated = (int (*)(void))(pages + 4096);
    printf("file: %d\n", generated());
    shmat(segment, pages, SHM_REMAP | SHM_EXEC);
    shmctl(segment, IPC_RMID, 0);
    memcpy(pages + 4096, "\xb8\2\0\0\0\xc3", 6);
    printf("segment: %d\n", generated());
}

static void *execute_spin(void *unused) {
    execl(arguments[0], arguments[0], "spin", NULL);
    return unused;
}

// Spins in eight threads, in a forked child, in a spawned one, and after another thread's exec.
static void family(void) {
    pthread_t threads[8];
    for (int at = 0; at < 8; at++) pthread_create(&threads[at], 0, spin, 0);
    for (int at = 0; at < 8; at++) pthread_join(threads[at], 0);
    pid_t child = fork();
    if (child == 0) _exit(spin(0) != 0);
    wait(0);
    posix_spawn(&child, arguments[0], 0, 0, (char *[]){arguments[0], "spin", 0}, environ);
    wait(0);
    pthread_create(threads, 0, execute_spin, 0);
    pause();
}

// The rings have lengths around that of the longest path.
static void idle(void) {
    handle(SIGALRM, recover, 0);
#define RING(jumps)                                                                    \
    if (!sigsetjmp(recovery, 1)) {                                                     \
        ualarm(20000, 0);                                                              \
        __asm__ volatile("jz 1f; 1:; .rept " #jumps " - 1; jmp . + 2; .endr; jmp 1b"); \
    }
    RING(1) RING(2) RING(31) RING(32) RING(33);
    puts("woken");
}

static void oddities(void) {
    char *stack = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long number = SYS_mprotect;
    // The callee takes away the right to write to its own stack.
    __asm__ volatile("mov %%rsp, %%rbx; lea 4096(%%rdi), %%rsp; call 1f; jmp 2f; 1: syscall; ret; 2: mov %%rbx, %%rsp"
                     : "+a"(number) : "D"(stack), "S"(4096), "d"(PROT_READ) : "rbx", "rcx", "r11", "memory");
    // These branches run with the nested-task flag set.
    __asm__ volatile("pushfq; pushfq; orq $0x4000, (%rsp); popfq; .rept 2000; jz . + 2; .endr; popfq");
    puts("survived");
}

static void ignore(int signal, siginfo_t *info, void *context) {
}

// Signals arrive while a copy finds that its source has changed.
static void churn(void) {
    enum { LENGTH = 24 };
    unsigned char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // lea rax, [rdi + rsi + round], then lea rax, [rax + rdx] again and again, and ret
    memcpy(code, "\x48\x8d\x84\x37", 4);
    for (int at = 0; at < LENGTH; at++) memcpy(code + 8 + 4 * at, "\x48\x8d\x04\x10", 4);
    code[8 + 4 * LENGTH] = 0xc3;
    handle(SIGALRM, ignore, SA_RESTART);
    long sum = 0;
    for (int round = 0; round < 2000; round++) {
        memcpy(code + 4, &round, 4);
        ualarm(1 + round % 20, 0);
        for (volatile int wait = 0; wait < round % 97 * 20; wait++) continue;
        sum = ((long (*)(long, long, long))code)(sum, 3, 5);
    }
    printf("%ld\n", sum);
}

// It asks for no feature, which every kernel refuses.
static void shadow(void) {
    printf("%ld\n", syscall(SYS_arch_prctl, 0x5001, 0));
}

static void just_spin(void) {
    spin(0);
}

static void killed(void) {
    spin(0);
    raise(SIGKILL);
}

static void crashes(void) {
    spin(0);
    *(volatile char *)guarded = 0;
}

static void debugger(void) {
    pid_t child = fork();
    if (child == 0) {
        pause();
    }
    printf("attached: %ld\n", ptrace(PTRACE_ATTACH, child, 0, 0));
    print_status(child, 0);
    kill(child, SIGKILL);
    print_status(child, 0);
    if ((child = fork()) == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0);
    print_status(child, 0);
}

static void *wait_for_ever(void *unused) {
    while (pause()) {}
    return unused;
}

// Kills the process at `rt_sigprocmask`, or makes `ptrace` fail for the rest of the command line.
static void sandbox(void) {
    int runs_command = arguments[2] != 0;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, runs_command ? 101 : 14, 0, 1),
        BPF_STMT(BPF_RET, runs_command ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    pthread_t other;
    pthread_create(&other, 0, wait_for_ever, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
    if (runs_command) execv(arguments[2], arguments + 2);
    printf("sandboxed: %d\n", result);
}

// A child is killed at any moment of forking, and another is stopped and continued at once.
static void races(void) {
    for (int round = 0; round < 20; round++) {
        if (pipe(pipe_ends)) abort();
        pid_t child = fork();
        while (child == 0) {
            if (fork() == 0) _exit(0);
            wait(0);
        }
        close(pipe_ends[1]);
        usleep(15000 + 337 * round);
        kill(child, SIGKILL);
        char byte;
        // It ends only when no grandchild holds the pipe.
        if (read(pipe_ends[0], &byte, 1) != 0) abort();
        print_status(child, 0);

        if ((child = fork()) == 0) _exit(1);
        kill(child, SIGSTOP);
        usleep(20 * round);
        kill(child, SIGCONT);
        print_status(child, 0);
    }
}

static void *wait_for_events(void *unused) {
    struct epoll_event event;
    patched();
    pthread_barrier_wait(&turn);
    printf("%d\n", epoll_wait(epoll_create(1), &event, 1, 500));
    return unused;
}

// One thread's copies go stale while it waits. Then code changes through a second view of its page.
static void views(void) {
    pthread_t other;
    pthread_barrier_init(&turn, 0, 2);
    pthread_create(&other, 0, wait_for_events, 0);
    pthread_barrier_wait(&turn);
    usleep(200000);
    mprotect((void *)((long)patched & -4096), 4096, PROT_READ | PROT_EXEC);
    pthread_join(other, 0);

    int file = memfd_create("code", 0);
    if (ftruncate(file, 4096)) abort();
    char *written = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    generated = mmap(0, 4096, PROT_EXEC, MAP_SHARED, file, 0);
    for (char value = 1; value < 4; value++) {
        memcpy(written, (char[]){0xb8, value, 0, 0, 0, 0xc3}, 6);
        printf("%d\n", generated());
    }
}

static void tidy_and_stop(int number, siginfo_t *info, void *context) {
    if (write(1, "tidied\n", 7) != 7) abort();
    raise(SIGTSTP);
    _exit(5);
}

// As an editor, it handles Ctrl-Z before it stops.
static void editor(void) {
    handle(SIGTSTP, tidy_and_stop, SA_RESETHAND | SA_NODEFER);
    kill(0, SIGTSTP);
    pause();
}

// Runs the rest of the command line as a shell runs a job.
static void shell(void) {
    pid_t job = fork();
    if (job == 0) {
        setpgid(0, 0);
        execv(arguments[2], arguments + 2);
        _exit(127);
    }
    print_status(job, WUNTRACED);
    fflush(stdout);
    kill(-job, SIGCONT);
    print_status(job, 0);
}

static void cpu(void) {
    unsigned signature = 0, b, c = 0, d;
    __get_cpuid(1, &signature, &b, &c, &d);
    printf("%x, avx %d, sse4.2 %d\n", signature, !!(c & bit_AVX), !!(c & bit_SSE4_2));
}

int main(int count, char **given) {
    arguments = given;
    struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        {"identity", identity}, {"faults", faults},     {"overflow", overflow},   {"interruptions", interruptions},
        {"masks", masks},       {"jobs", jobs},         {"rewriting", rewriting}, {"family", family},
        {"spin", just_spin},    {"killed", killed},     {"crashes", crashes},     {"debugger", debugger},
        {"sandbox", sandbox},   {"cpu", cpu},           {"races", races},         {"views", views},
        {"editor", editor},     {"shell", shell},       {"idle", idle},           {"shadow", shadow},
        {"oddities", oddities}, {"churn", churn},       {"overlaid", overlaid},
    };
    for (unsigned at = 0; at < sizeof programs / sizeof *programs; at++) {
        if (!strcmp(given[1], programs[at].name)) return programs[at].run(), 0;
    }
    return 2;
}
