// Programs whose code comes, changes and goes. Each prints what it saw, and the tests compare that with a
// native run. The first argument picks one.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC };
typedef long (*volatile Function)(long);

static char **arguments;
static sigjmp_buf way_back;
static unsigned char *memory;
static int protection = RX;

static unsigned char *map(int pages) {
    return mmap(0, pages * PAGE, RX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void put(unsigned char *at, const void *bytes, int length) {
    unsigned char *page = at - (long)at % PAGE;
    mprotect(page, at + length - page, RW);
    memcpy(at, bytes, length);
    mprotect(page, at + length - page, protection);
}

static void go_back(int signal) {
    siglongjmp(way_back, 1);
}

static void try(Function function) {
    signal(SIGSEGV, go_back);
    sigsetjmp(way_back, 1) ? puts("fault") : printf("%ld\n", function(0));
}

enum { PIECES = 40, SPACING = 401 };

// A piece adds to `rdi`, may call a later piece, and goes on to another. Some reach into the next page.
static void write_piece(int number) {
    unsigned char *start = memory + 3690 + number * SPACING;
    unsigned char code[] = "\x48\x81\xc7....\xe8....\x40\xf6\xc7\x01\x0f\x85....\xe9....";
    *(int *)(code + 3) = rand() % 1000;
    for (int *end = (int[]){12, 22, 27, 0}; *end; end++) {
        int target = number + 1 + rand() % (*end == 12 ? PIECES : 3);
        *(int *)(code + *end - 4) = (target < PIECES ? target - number : PIECES - number) * SPACING - *end;
    }
    put(start, code, sizeof code - 1);
}

static void rewritten(void) {
    memory = map(6), protection = *arguments[2] - '0';
    put(memory + 3690 + PIECES * SPACING, "\x48\x89\xf8\xc3", 4);
    for (int number = 0; number < PIECES; number++) write_piece(number);
    unsigned long sum = 0;
    for (int round = 0; round < 400; round++) {
        write_piece(rand() % PIECES);
        sum = sum * 31 + ((Function)(memory + 3690 + rand() % PIECES * SPACING))(round);
    }
    printf("%lx\n", sum);
}

static void patch_the_caller(void) {
    put(memory + 5, "\x02", 1);
}

static void *spin(void *unused) {
    return (void *)((Function)memory)(0);
}

static void revoked(void) {
    memory = map(2);
    // push rax; call rdi; pop rcx; mov eax, 1; ret
    put(memory, "\x50\xff\xd7\x59\xb8\x01\0\0\0\xc3", 10);
    printf("%ld\n", ((Function)memory)((long)patch_the_caller));

    // The constant lies in the second page.
    put(memory + PAGE - 1, "\xb8\x03\0\0\0\xc3", 6);
    try((Function)(memory + PAGE - 1));
    put(memory + PAGE, "\x04", 1);
    try((Function)(memory + PAGE - 1));
    mprotect(memory + PAGE, PAGE, PROT_READ);
    try((Function)(memory + PAGE - 1));

    put(memory, "\x31\xc0\xc3", 3);
    try((Function)memory);
    madvise(memory, PAGE, MADV_DONTNEED);
    printf("%d\n", *(volatile unsigned char *)memory);
    try((Function)memory);

    // A thread that is in an endless loop is let out by another page.
    put(memory, "\xeb\xfe", 2);
    pthread_t thread;
    pthread_create(&thread, 0, spin, 0);
    nanosleep(&(struct timespec){0, 50000000}, 0);
    unsigned char *other = map(1);
    put(other, "\xb8\x07\0\0\0\xc3", 6);
    mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, memory);
    void *result;
    pthread_join(thread, &result);
    printf("%ld\n", (long)result);
}

static void ignore(int signal) {}

static void start_timer(void) {
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 700}, {0, 700}}, 0);
}

static void *call_second_page(void *unused) {
    return (void *)((Function)(memory + PAGE))(0);
}

// Enough flips for a worker to take over, with signals among them. Later on, other threads have copies too.
static void flipped(void) {
    memory = map(2);
    start_timer();
    long wrong = 0;
    for (int round = 0; round < 4000; round++) {
        unsigned char code[] = "\xb8....\xc3";
        *(int *)(code + 1) = round;
        put(memory + round % 2 * PAGE, code, 6);
        void *result = (void *)((Function)(memory + round % 2 * PAGE))(0);
        if (round > 3000 && round % 2) {
            pthread_t thread;
            pthread_create(&thread, 0, call_second_page, 0), pthread_join(thread, &result);
        }
        wrong += (long)result != round;
        if (round == 2000) {
            printf("%d\n", mprotect(memory + 1, PAGE, RW));
            try((Function)memory);
            mprotect(memory, PAGE, RW);
            try((Function)memory);
        }
    }
    printf("%ld wrong\n", wrong);
}

enum { HOT = 3000000, CONSTANT = 8 };
// 1: dec rdi; jg 1b; mov [rsi], dl; mov eax, 1; ret
static const char HOT_LOOP[] = "\x48\xff\xcf\x7f\xfb\x88\x16\xb8\x01\0\0\0\xc3";

static long run_hot(long turns, unsigned char *to, int byte) {
    return ((long (*)(long, void *, int))memory)(turns, to, byte);
}

static int is_guarded(void) {
    unsigned long entry = 0;
    int pages = open("/proc/self/pagemap", O_RDONLY);
    pread(pages, &entry, 8, (long)memory / PAGE * 8), close(pages);
    return entry >> 57 & 1;
}

static void *patch_later(void *unused) {
    usleep(100000);
    // The jump is no longer taken.
    memory[4] = 0;
    return unused;
}

// Each way of changing writable code meets a new page, which has just become hot.
static void hot(void) {
    unsigned char spare;
    int ends[2], guarded = 0;
    pipe(ends), start_timer();
    for (int way = 0; way < 9; way++) {
        memory = mmap(0, PAGE, RW | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(memory, HOT_LOOP, sizeof HOT_LOOP);
        run_hot(HOT, &spare, 0);
        guarded += is_guarded();
        pthread_t thread;
        switch (way) {
        case 0: printf("%ld\n", run_hot(HOT, memory + CONSTANT, 2)); break;
        case 1: memory[CONSTANT] = 3, run_hot(4 * HOT, &spare, 0), guarded += is_guarded(), memory[CONSTANT] = 4; break;
        case 2: write(ends[1], "\x05", 1), printf("%zd\n", read(ends[0], memory + CONSTANT, 1)); break;
        case 3: madvise(memory, PAGE, MADV_DONTNEED), memcpy(memory, "\xb8\x06\0\0\0\xc3", 6); break;
        case 4: mprotect(memory, PAGE, RW), try((Function)memory), memory[CONSTANT] = 7, mprotect(memory, PAGE, RX); break;
        case 5:
            if (!fork()) memory[CONSTANT] = 8, _exit(run_hot(1, &spare, 0));
            wait(&ends[0]), printf("%d\n", WEXITSTATUS(ends[0]));
            break;
        case 6:
            if (arguments[2]) pthread_create(&thread, 0, patch_later, 0), run_hot(1L << 60, &spare, 0), pthread_join(thread, 0);
            break;
        case 7: munmap(memory, PAGE), try((Function)memory); continue;
        case 8: pwrite(open("/proc/self/mem", O_RDWR), "\x09", 1, (long)memory + CONSTANT); break;
        }
        printf("%ld\n", run_hot(1, &spare, 0));
    }
    fprintf(stderr, "%d times guarded\n", guarded);
}

static void *collide(void *turns) { return (void *)run_hot((long)turns, 0, 0); }

// Two nested calls end 256 bytes apart, so in a new thread's small table the outer return always misses.
static void colliding(void) {
    // xor eax, eax; 1: call 2f; dec rdi; jnz 1b; ret; and at 0x102, 2: call 3f; add eax, 2; 3: ret
    static const char OUTER[] = "\x31\xc0\xe8\xfb\0\0\0\x48\xff\xcf\x75\xf6\xc3";
    static const char INNER[] = "\xe8\x03\0\0\0\x83\xc0\x02\xc3";
    memory = mmap(0, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, OUTER, sizeof OUTER), memcpy(memory + 0x102, INNER, sizeof INNER);
    mprotect(memory, PAGE, RX);
    pthread_t thread;
    void *result;
    pthread_create(&thread, 0, collide, (void *)100000), pthread_join(thread, &result);
    printf("%ld\n", (long)result);
}

// More processes have hot code at once than can have guards.
static void hot_crowd(void) {
    enum { PROCESSES = 20 };
    unsigned char spare, guarded = 0;
    int ready[2], go[2], status, sum = 0;
    pipe(ready), pipe(go);
    for (int child = 0; child < PROCESSES; child++) {
        if (!fork()) {
            memory = mmap(0, PAGE, RW | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(memory, HOT_LOOP, sizeof HOT_LOOP);
            run_hot(HOT, &spare, 0);
            spare = is_guarded();
            write(ready[1], &spare, 1), close(go[1]), read(go[0], &spare, 1);
            memory[CONSTANT] = 2;
            _exit(run_hot(1, &spare, 0));
        }
        read(ready[0], &spare, 1), guarded += spare;
    }
    close(go[1]);
    while (wait(&status) > 0) sum += WEXITSTATUS(status);
    printf("%d\n", sum), fprintf(stderr, "%d guarded\n", guarded);
}

// The kernel writes to a page that is hot, or wipes it. Some ways end all guarding, so a run tries just one.
static void hot_for_the_kernel(void) {
    enum { BYTES = 16 * PAGE, WAKE_OP = 133, LOCK_PI = 134, PROCESS_MADVISE = 440 };
    unsigned char spare;
    memory = mmap(0, 2 * BYTES, RW | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, HOT_LOOP, sizeof HOT_LOOP);
    run_hot(HOT, &spare, 0);
    unsigned char *data = memory + 64;
    switch (*arguments[2]) {
    case 'z': printf("%zd\n", read(open("/dev/zero", O_RDONLY), data, BYTES)); break;
    case 'r': printf("%ld\n", syscall(SYS_getrandom, data, BYTES, 0)); break;
    case 'l': printf("%ld\n", syscall(SYS_futex, data, LOCK_PI, 0, 0, 0, 0)); break;
    case 'o': printf("%ld\n", syscall(SYS_futex, &protection, WAKE_OP, 1, 1, data, 0)); break;
    case 's': printf("%ld\n", syscall(SYS_futex, data, 1, 1, 0, 0, 0)); break;
    case 'm': syscall(PROCESS_MADVISE, syscall(SYS_pidfd_open, getpid(), 0), (long[]){(long)memory, PAGE}, 1, MADV_DONTNEED, 0);
    }
    memcpy(memory, "\xb8\x06\0\0\0\xc3", 6);
    printf("%ld\n", run_hot(1, &spare, 0));
}

static void reloaded(void) {
    for (int round = 0; round < 6; round++) {
        void *library = dlopen(round % 2 ? "./second.so" : "./first.so", RTLD_NOW);
        Function function = dlsym(library, round % 2 ? "second" : "first");
        try(function);
        dlclose(library);
        try(function);
    }
}

// The first run leaves the address of a library's function to the second, which does not load it.
static void remembered(void) {
    FILE *file = fopen("address", "r");
    void *function;
    if (file) {
        fscanf(file, "%p", &function);
    } else {
        function = dlsym(dlopen("./first.so", RTLD_NOW), "first");
        fprintf(fopen("address", "w"), "%p", function);
    }
    try(function);
}

static pthread_barrier_t barrier;

__attribute__((noinline)) static void count_down(void) {
    __asm__ volatile("mov $100, %%eax; 1: dec %%eax; jnz 1b" ::: "eax");
}

static void *meet(void *unused) {
    pthread_barrier_wait(&barrier);
    count_down();
    return unused;
}

static int tokens[2];

static void count_in_handler(int signal) {
    count_down();
}

// It sleeps in several ways, more often than it may borrow a cache, and still sleeps at the exit.
static void *doze(void *unused) {
    char token;
    while (read(tokens[0], &token, 1) != 1) continue;
    for (int round = 0; round < 7; round++) usleep(1000), meet(0);
    pthread_barrier_wait(&barrier);
    for (;;) pause();
}

static void sleepers(void) {
    enum { THREADS = 150 };
    pthread_t threads[THREADS];
    pipe(tokens), sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_in_handler}, 0);
    pthread_barrier_init(&barrier, 0, THREADS + 1);
    for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], 0, doze, 0);
    for (int at = 0; at < THREADS; at++) pthread_kill(threads[at], SIGUSR1);
    write(tokens[1], threads, THREADS);
    for (int round = 0; round < 8; round++) pthread_barrier_wait(&barrier);
}

static void crowd(void) {
    enum { THREADS = 600 };
    static pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&barrier, 0, THREADS);
    for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], &small, meet, 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], 0);
}

__attribute__((noinline)) static void twice(int signal) {
    count_down(), count_down();
    __asm__ volatile("");
}

// Far more calls than one trace holds, a signal's handler and a thread.
static void calls(void) {
    for (int round = 0; round < 5000; round++) twice(0);
    signal(SIGUSR1, twice), raise(SIGUSR1);
    pthread_t thread;
    pthread_barrier_init(&barrier, 0, 1);
    pthread_create(&thread, 0, meet, 0), pthread_join(thread, 0);
}

int main(int count, char **given) {
    arguments = given;
    struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        {"rewritten", rewritten},   {"revoked", revoked}, {"reloaded", reloaded},
        {"remembered", remembered}, {"crowd", crowd},     {"calls", calls},
        {"flipped", flipped},       {"hot", hot},         {"sleepers", sleepers},
        {"hot-for-the-kernel", hot_for_the_kernel},       {"hot-crowd", hot_crowd},
        {"colliding", colliding},
    };
    for (unsigned at = 0; at < sizeof programs / sizeof *programs; at++) {
        if (!strcmp(given[1], programs[at].name)) return programs[at].run(), 0;
    }
    return 2;
}
