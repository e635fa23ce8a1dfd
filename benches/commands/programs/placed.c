// placed text|dlopen|sealed|writable: runs the same function from memory of that kind.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "kernel.c"

int main(int count, char **words) {
    static unsigned table[1024];
    void *volatile function = kernel;
    if (!strcmp(words[1], "dlopen")) {
        function = dlsym(dlopen("./libkernel.so", RTLD_NOW), "kernel");
    } else if (strcmp(words[1], "text")) {
        void *page = mmap(0, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        function = memcpy(page, function, 256);
        mprotect(page, 4096, PROT_READ | PROT_EXEC | (strcmp(words[1], "sealed") ? PROT_WRITE : 0));
    }
    unsigned sum = 0;
    for (int call = 0; call < 1000000; call++) sum += ((unsigned (*)(unsigned *, unsigned))function)(table, 200);
    printf("%u\n", sum);
}
