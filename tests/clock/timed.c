// A program that times itself. Its first argument names what it does, and it prints readings.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000L
#define WAIT 20000000L
#define CHECK(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1), 0))

static long read_clock(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0 && time.tv_nsec < SECOND);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static long now(void) { return read_clock(CLOCK_MONOTONIC); }
static struct timespec spec(long time) { return (struct timespec){time / SECOND, time % SECOND}; }

// Each round is two instructions, of which one is a branch.
static void spin(long rounds) {
#ifdef __x86_64__
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc");
#endif
}

static void touch(long pages) {
    long size = sysconf(_SC_PAGESIZE);
    volatile char *start = mmap(0, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)start, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) start[page * size] = 1;
}

static void (*work)(long) = spin;
static long amount;

__attribute__((noinline)) static long timed(clockid_t clock, long amount) {
    long start = read_clock(clock);
    work(amount);
    return read_clock(clock) - start;
}

// What each clock shows for `amount` more of the work.
static void clocks(void) {
    clockid_t thread, process;
    pthread_getcpuclockid(pthread_self(), &thread);
    clock_getcpuclockid(getpid(), &process);
    clockid_t all[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME,
                       CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID, thread, process};
    for (int at = 0; at < 8; at++) {
        timed(all[at], 1);
        printf("%ld\n", timed(all[at], 1 + amount) - timed(all[at], 1));
    }
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, 8) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, "a read-only string") == -1 && errno == EFAULT);
    CHECK(syscall(SYS_clock_gettime, 99, &(struct timespec){0}) == -1 && errno == EINVAL);
}

static void calendar(void) { printf("%ld\n", read_clock(CLOCK_REALTIME) / SECOND); }

static long first_reading;
static sem_t go, done;

static void *worker(void *unused) {
    first_reading = now();
    for (;;) {
        sem_post(&done);
        sem_wait(&go);
        work(amount);
    }
    return 0;
}

// What the three kinds of clock show while a pool's thread works, and while a child does.
static void family(void) {
    clockid_t all[] = {CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
    work(amount);
    long before = now();
    pthread_create(&(pthread_t){0}, 0, worker, 0);
    sem_wait(&done);
    CHECK(first_reading >= before);
    for (int at = 0; at < 6; at++) {
        long start = read_clock(all[at % 3]);
        if (at < 3) {
            sem_post(&go);
            sem_wait(&done);
        } else if (fork() == 0) {
            CHECK(now() >= before);
            work(amount);
            _exit(0);
        } else {
            int status;
            CHECK(wait(&status) > 0 && status == 0);
        }
        printf("%ld\n", read_clock(all[at % 3]) - start);
    }
}

static void execute(void) {
    char reading[32];
    work(amount);
    sprintf(reading, "%ld", now());
    execl("/proc/self/exe", "timed", "since", reading, NULL);
}

static void since(void) { printf("%ld\n", now() - amount); }

static void ignore(int signal) {}

static void set_timer(int flags, long time) {
    timer_t timer;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, 0);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}, &timer);
    CHECK(timer_settime(timer, flags, &(struct itimerspec){.it_value = spec(time)}, 0) == 0);
    CHECK(sigwaitinfo(&set, 0) == SIGUSR1);
}

static void read_timer(int flags, long time, long interval) {
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(timerfd_settime(timer, flags, &(struct itimerspec){spec(interval), spec(time)}, 0) == 0);
    for (long seen = 0, expiries; seen < (interval ? WAIT / interval : 1); seen += expiries)
        CHECK(read(timer, &expiries, 8) == 8);
    timerfd_settime(timer, 0, &(struct itimerspec){0}, 0);
}

static int wait_in_way(int way) {
    struct timespec length = spec(WAIT), deadline = spec(now() + WAIT);
    struct timespec date = spec(read_clock(CLOCK_REALTIME) + WAIT + WAIT / 2);
    struct timeval microseconds = {0, WAIT / 1000};
    sigset_t none;
    sigemptyset(&none);
    int word = 0;
    switch (way) {
    case 0: return CHECK(nanosleep(&length, 0) == 0);
    case 1: return CHECK(syscall(SYS_nanosleep, &length, 0) == 0);
    case 2: return CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, 0) == 0);
    case 3: return CHECK(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &length) == -1 && errno == ETIMEDOUT);
    case 4: return CHECK(sem_clockwait(&go, CLOCK_MONOTONIC, &deadline) == -1 && errno == ETIMEDOUT);
    case 5: return CHECK(poll(0, 0, WAIT / 1000000) == 0);
    case 6: return CHECK(ppoll(0, 0, &length, 0) == 0);
    case 7: return CHECK(select(0, 0, 0, 0, &microseconds) == 0);
    case 8: return CHECK(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, WAIT / 1000000) == 0);
    case 9: return CHECK(sigtimedwait(&none, 0, &length) == -1 && errno == EAGAIN);
    case 10: return read_timer(0, WAIT, 0), 0;
    case 11: return read_timer(TFD_TIMER_ABSTIME, now() + WAIT, 0), 0;
    case 12: return set_timer(0, WAIT), 0;
    case 13: return set_timer(TIMER_ABSTIME, now() + WAIT), 0;
    case 14: {
        sigset_t alarm = none;
        sigaddset(&alarm, SIGALRM);
        sigprocmask(SIG_BLOCK, &alarm, 0);
        signal(SIGALRM, ignore);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = microseconds}, 0);
        return sigsuspend(&none), 0;
    }
    // How far the last two advance the clock depends on real time.
    case 15: return read_timer(0, WAIT / 4, WAIT / 4), 0;
    case 16: return sem_timedwait(&go, &date), 0;
    default: return -1;
    }
}

// For each way to wait, what the monotonic, the calendar and the CPU-time clock show.
static void waits(void) {
    for (int way = 0;; way++) {
        long real = read_clock(CLOCK_REALTIME), busy = read_clock(CLOCK_THREAD_CPUTIME_ID), start = now();
        if (wait_in_way(way) < 0) break;
        printf("%ld ", now() - start);
        printf("%ld %ld\n", read_clock(CLOCK_REALTIME) - real, read_clock(CLOCK_THREAD_CPUTIME_ID) - busy);
    }
}

// Sleeps while another process sends signals, which have a handler if `amount` is not 0.
static void interrupted(void) {
    signal(SIGURG, amount ? ignore : SIG_DFL);
    pid_t parent = getpid(), child = fork();
    // The socket's timeout is a way to wait that does not advance the clock.
    if (child == 0) {
        int pair[2];
        socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
        setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 4000}, sizeof(struct timeval));
        while (read(pair[0], &child, 1) < 0 && kill(parent, SIGURG) == 0) {}
        _exit(0);
    }
    long start = now();
    for (struct timespec rest = spec(WAIT); nanosleep(&rest, &rest) != 0;) {}
    printf("%ld\n", now() - start);
    start = now();
    for (struct timespec end = spec(start + WAIT); now() < start + WAIT;)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, 0);
    printf("%ld\n", now() - start);
    kill(child, SIGKILL);
}

static void *doze(void *unused) {
    for (;;) usleep(1000);
    return 0;
}

// Times slow work beside a thread that sleeps again and again, as Go's runtime has one.
static void beside_sleeper(void) {
    pthread_create(&(pthread_t){0}, 0, doze, 0);
    // A sleep that has just begun cannot run out of patience while the work is timed.
    usleep(2000);
    long real = read_clock(CLOCK_REALTIME), counted = read_clock(CLOCK_PROCESS_CPUTIME_ID), start = now();
    while (read_clock(CLOCK_REALTIME) < real + WAIT) sched_yield();
    long monotonic = now() - start;
    printf("%ld %ld\n", monotonic, read_clock(CLOCK_PROCESS_CPUTIME_ID) - counted);
}

static atomic_long latest;

static void read_in_order(int signal) {
    long seen = latest, reading = now();
    CHECK(reading >= seen);
    while (seen < reading && !atomic_compare_exchange_weak(&latest, &seen, reading)) {}
}

static void *race(void *unused) {
    for (long round = 0; round < amount; round++) read_in_order(0), spin(1 + round % 50);
    return 0;
}

// No thread, and no signal handler, ever reads less than another has read before.
static void order(void) {
    pthread_t threads[3];
    signal(SIGPROF, read_in_order);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 500}, {0, 500}}, 0);
    for (int round = 0; round < 4; round++) {
        for (int at = 0; at < 3; at++) pthread_create(&threads[at], 0, race, 0);
        for (int at = 0; at < 3; at++) pthread_join(threads[at], 0);
    }
}

static volatile long signals;
static void note(int signal) { signals++; }

// A read leaves the flags and the registers alone, wherever in it a signal arrives.
static void registers(void) {
#ifdef __x86_64__
    signal(SIGALRM, note);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
    for (long round = 0; signals < amount; round++) {
        struct timespec time;
        long result = SYS_clock_gettime, kept = round, mixed = round * 0x9e3779b97f4a7c15, before, after;
        __asm__ volatile("lea -128(%%rsp), %%rsp; add %2, %2; pushf; pop %3; syscall; pushf; pop %4; lea 128(%%rsp), %%rsp"
                         : "+a"(result), "+d"(kept), "+r"(mixed), "=&r"(before), "=&r"(after)
                         : "D"(round % 4), "S"(&time)
                         : "rcx", "r11", "cc", "memory");
        CHECK(result == 0 && kept == round && after == before);
    }
#endif
}

// How often the thread has had to stop while it read each kind of clock, and woke others, `amount` times.
static void stops(void) {
    struct rusage before, after;
    for (int pass = 0; pass < 2; pass++) {
        getrusage(RUSAGE_THREAD, &before);
        for (long round = 0; round < amount; round++) {
            for (clockid_t clock = 0; clock < 8; clock++) read_clock(clock);
            syscall(SYS_futex, &round, FUTEX_WAKE, 1, &before);
            CHECK(write(1, "", 0) == 0);
        }
        getrusage(RUSAGE_THREAD, &after);
    }
    printf("%ld\n", after.ru_nvcsw - before.ru_nvcsw);
}

int main(int count, char **arguments) {
    struct { char *name; void (*run)(void); } all[] = {
        {"clocks", clocks}, {"calendar", calendar}, {"family", family}, {"execute", execute}, {"since", since},
        {"waits", waits}, {"interrupted", interrupted}, {"beside-sleeper", beside_sleeper}, {"order", order},
        {"registers", registers}, {"stops", stops},
    };
    setvbuf(stdout, 0, _IOLBF, 0);
    amount = count > 2 ? atol(arguments[2]) : 0;
    if (count > 3) work = touch;
    for (int at = 0; at < sizeof all / sizeof *all; at++)
        if (strcmp(all[at].name, arguments[1]) == 0) return all[at].run(), 0;
    return 2;
}
