// A JIT that makes its memory writable to add each function, and then executable to call it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BYTES = 1 << 20, FUNCTIONS = 10000 };

int main(void) {
    unsigned char *memory = mmap(0, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long sum = 0;
    for (int number = 0; number < FUNCTIONS; number++) {
        char source[32];
        sprintf(source, "%.1f", number * 0.7);
        int constant = atof(source);
        unsigned char *function = memory + 8 * number;
        mprotect(memory, BYTES, PROT_READ | PROT_WRITE);
        // This is `mov eax, constant` and `ret`.
        memcpy(function, "\xb8....\xc3", 6);
        memcpy(function + 1, &constant, sizeof constant);
        mprotect(memory, BYTES, PROT_READ | PROT_EXEC);
        sum += ((int (*)(void))function)();
    }
    printf("%ld\n", sum);
}
