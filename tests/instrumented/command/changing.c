// Programs whose code comes, changes and goes. Each prints what it saw, and the tests compare that with a
// native run. The first argument picks one.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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
    };
    for (unsigned at = 0; at < sizeof programs / sizeof *programs; at++) {
        if (!strcmp(given[1], programs[at].name)) return programs[at].run(), 0;
    }
    return 2;
}
