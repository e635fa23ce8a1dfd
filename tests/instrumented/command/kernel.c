// Programs that lean on the kernel in ways that tracing, or a cache of copies, could disturb. Each prints
// what it saw, and the tests compare that with a native run. The first argument picks one.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define RETURN(value) ((char[]){0xb8, value, 0, 0, 0, 0xc3})

typedef int (*volatile Function)(void);

static char **arguments;
static volatile long ticks;

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, 0);
}

static void tick(int signal, siginfo_t *info, void *context) {
    ticks++;
}

static void every(int microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, 0);
}

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *print_thread(void *unused) {
    printf("thread: %.1f\n", strtod("2.5", 0));
    return unused;
}

static void start_thread_and_child(void) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    CHECK(!pthread_create(&thread, &small, print_thread, 0) && !pthread_join(thread, 0));
    int status;
    if (fork() == 0) _exit(3);
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 3);
}

static void wait_in_each_way(void) {
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    long start = milliseconds();
    printf("epoll_wait: %d\n", epoll_wait(epoll_create(1), &event, 1, 100));
    printf("epoll_pwait: %d\n", epoll_pwait(epoll_create(1), &event, 1, 50, &none));
    printf("sigtimedwait: %d\n", sigtimedwait(&none, 0, &(struct timespec){0, 50000000}) < 0 ? errno : 0);
    printf("long enough: %d\n", milliseconds() - start >= 199);
}

// Signals that are ignored end no wait, lengthen none for ever, and cut no write short.
static void ignored(void) {
    if (fork() == 0) _exit(usleep(50000));
    wait_in_each_way();
    signal(SIGALRM, SIG_IGN);
    timer_t timer;
    CHECK(!timer_create(CLOCK_MONOTONIC, 0, &timer));
    timer_settime(timer, 0, &(struct itimerspec){{0, 2000000}, {0, 2000000}}, 0);
    wait_in_each_way();

    static char bytes[1 << 20];
    int ends[2], status;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    pid_t reader = fork();
    if (reader == 0) {
        for (int at = 0; at < 3 * sizeof bytes; at += 4096) {
            if (at % (sizeof bytes / 2) == 0) usleep(10000);
            if (recv(ends[0], bytes, 4096, MSG_WAITALL) != 4096 || bytes[0] != (char)(at >> 12)) _exit(1);
        }
        _exit(usleep(30000));
    }
    close(ends[0]);
    for (int at = 0; at < sizeof bytes; at++) bytes[at] = at >> 12;
    printf("write: %zd\n", write(ends[1], bytes, sizeof bytes));
    struct iovec parts[] = {{bytes, 4096}, {bytes + 4096, 500 << 10}, {bytes, 0}, {bytes + (504 << 10), 520 << 10}};
    printf("writev: %zd\n", writev(ends[1], parts, 4));
    printf("sendmsg: %zd\n", sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0));
    signal(SIGPIPE, SIG_IGN);
    printf("until the reader goes: %d\n", write(ends[1], bytes, sizeof bytes) < (ssize_t)sizeof bytes);
    waitpid(reader, &status, 0);
    printf("reader: %d\n", status);

    handle(SIGALRM, tick, SA_RESTART);
    struct epoll_event event;
    printf("handled: %d\n", epoll_wait(epoll_create(1), &event, 1, -1) < 0 ? errno : 0);
}

// The timer is faster than a signal under ptrace. The program must get on, and never find it blocked.
static void timer(void) {
    for (int nests = 0; nests < 2; nests++) {
        handle(SIGALRM, tick, SA_RESTART | nests * SA_NODEFER);
        every(50);
        ticks = 0;
        for (volatile long round = 0; round < 20000000 || ticks < 20; round++) continue;
        start_thread_and_child();
        sigset_t mask;
        for (int round = 0; round < 50; round++) {
            CHECK(!sigprocmask(SIG_BLOCK, 0, &mask) && !sigismember(&mask, SIGALRM));
            CHECK(!munmap(mmap(0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096));
        }
        pause();
        every(0);
        signal(SIGALRM, SIG_DFL);
        usleep(2000);
    }
}

static void address_limit(void) {
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){300000 << 10, 300000 << 10}));
    printf("%d\n", malloc(270 << 20) != 0);
    start_thread_and_child();
}

static void locked(void) {
    CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4 << 20, 4 << 20}));
    CHECK(getuid() != 0 || (!setuid(65534) && !prctl(PR_SET_DUMPABLE, 1)));
    CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
    start_thread_and_child();
    printf("beyond the limit: %d\n", malloc(4 << 20) != 0);
}

// The rest of the command line runs where no memory may become executable.
static void no_new_code(void) {
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    CHECK(!prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0));
    start_thread_and_child();
    fflush(stdout);
    execvp(arguments[2], arguments + 2);
}

__attribute__((noinline, noipa, aligned(16))) static int own_code(void) {
    return 1;
}

static void patch_through_proc(int memory, char value) {
    CHECK(pwrite(memory, RETURN(value), 6, (off_t)own_code) == 6);
}

static void proc_mem(void) {
    printf("%d\n", own_code());
    char path[40];
    sprintf(path, "/proc/%d/mem", getpid());
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (fork() == 0) patch_through_proc(open(path, O_WRONLY), 2), _exit(0);
    wait(0);
    printf("by a child: %d\n", own_code());
    for (char value = 3, memory = open("/proc/self/mem", O_RDWR); value < 5; value++) {
        patch_through_proc(memory, value);
        printf("by itself: %d\n", own_code());
    }
}

static Function map_old_file(const char *name, int protection) {
    Function code = mmap(0, 4096, protection, MAP_PRIVATE, open(name, O_RDONLY), 0);
    CHECK(code != MAP_FAILED);
    return code;
}

// Each file that the test has made starts with a function that returns 1.
static void files(void) {
    Function code = map_old_file("written", PROT_READ | PROT_EXEC);
    printf("%d\n", code());
    int file = open("written", O_RDWR);
    CHECK(pwrite(file, RETURN(2), 6, 0) == 6);
    printf("written: %d\n", code());
    memcpy(mmap(0, 4096, PROT_WRITE, MAP_SHARED, file, 0), RETURN(1), 6);
    printf("through a view: %d\n", code());

    code = map_old_file("patched", PROT_READ | PROT_WRITE);
    memcpy(code, RETURN(3), 6);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    printf("patched: %d\n", code());
    madvise(code, 4096, MADV_DONTNEED);
    printf("discarded: %d\n", code());

    file = memfd_create("code", 0);
    code = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    for (char value = 4; value < 6; value++) {
        CHECK(pwrite(file, RETURN(value), 6, 0) == 6);
        printf("in memory: %d\n", code());
    }
}

static volatile char selector;

static void emulate(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    printf("call %d at %p, from %llx\n", info->si_syscall, info->si_call_addr, registers[REG_RIP]);
    registers[REG_RAX] = -7;
}

static long own_call(long number) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(0), "S"(0) : "rcx", "r11", "memory");
    return number;
}

// Only the libraries may make system calls, and the program's own go to a handler.
static void dispatch(void) {
    enum { SET_DISPATCH = 59 };
    long libraries = 0x7e0000000000;
    handle(SIGSYS, emulate, 0);
    CHECK(!prctl(SET_DISPATCH, 1, libraries, 2L << 40, &selector));
    for (int blocks = 1; blocks >= 0; blocks--) {
        selector = blocks;
        printf("%d %ld\n", getpid() > 0, own_call(SYS_getuid));
        printf("%ld\n", own_call(SYS_open));
        start_thread_and_child();
        if (blocks) own_call(SYS_exit);
    }
    selector = 1;
    CHECK(!prctl(SET_DISPATCH, 0, 0, 0, 0));
    printf("%ld\n", own_call(SYS_getuid));
}

// Runs the same code from a mapping that is readable (5) or execute-only (4).
static void execute_only(void) {
    // 100 nops; rep stosb; mov eax, fork; syscall; ret
    char code[110], filled[50];
    memset(code, 0x90, 100);
    memcpy(code + 100, "\xf3\xaa\xb8\x39\0\0\0\x0f\x05\xc3", 10);
    int file = memfd_create("code", 0);
    CHECK(write(file, code, sizeof code) == sizeof code);
    int (*run)(char *, long, long, long) = mmap(0, 4096, atoi(arguments[2]), MAP_SHARED, file, 0);
    if (run(filled, 0, 0, sizeof filled) == 0) _exit(0);
    wait(0);
}

// As the JVM does, generated code sets the alignment-check flag, branches and clears it.
static void alignment(void) {
    const char code[] = "\x9c\x9c\x81\x0c\x24\0\0\4\0\x9d\x85\xc0\x75\1\x90\x90\x90\x90\x90\x90\x90\x9d\x31\xc0\xc3";
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%d\n", ((Function)memcpy(page + 1, code, sizeof code))());
}

static void print_bytes(unsigned char *bytes, int length) {
    while (length--) printf("%02x", *bytes++);
    puts("");
}

// Prints what the random files give, and fails if they behave in any other way than they do alone.
static void random_files(void) {
    unsigned char bytes[40] = {0};
    struct stat device;
    int file = open("/dev/urandom", O_RDONLY);
    CHECK(!fstat(file, &device) && S_ISCHR(device.st_mode));
    CHECK(read(file, bytes, 8) == 8 && pread(dup(file), bytes + 8, 8, 0) == 8);
    CHECK(readv(open("/dev/random", O_RDONLY), (struct iovec[]){{bytes + 16, 3}, {bytes + 19, 5}}, 2) == 8);
    print_bytes(bytes, 24);
    CHECK(read(open("/proc/sys/kernel/random/uuid", O_RDONLY), bytes, 39) == 37);
    printf("%s", bytes);
    handle(SIGALRM, tick, 0);
    every(200);
    while (ticks < 200) CHECK(!close(open("/dev/null", O_RDONLY)) && getrandom(bytes, 8, 0) == 8);
    every(0);
}

int main(int count, char **given) {
    arguments = given;
    struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        {"ignored", ignored},   {"timer", timer},           {"address_limit", address_limit},
        {"locked", locked},     {"proc_mem", proc_mem},     {"no_new_code", no_new_code},
        {"files", files},       {"dispatch", dispatch},     {"execute_only", execute_only},
        {"alignment", alignment}, {"random_files", random_files},
    };
    for (unsigned at = 0; at < sizeof programs / sizeof *programs; at++) {
        if (!strcmp(given[1], programs[at].name)) return programs[at].run(), 0;
    }
    return 2;
}
