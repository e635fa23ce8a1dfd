// Counts the instructions of a single-threaded command by stepping it with ptrace. It shares no code
// with pmcount. Each round of a string instruction stops at the same address, and counts once.

#include <stdio.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    pid_t child = fork();
    if (child == 0) {
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(arguments[1], arguments + 1);
        _exit(127);
    }
    unsigned long long instructions = 0, previous = 0;
    for (int status; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGS, child, 0, &registers);
        instructions += registers.rip != previous;
        previous = registers.rip;
        ptrace(PTRACE_SINGLESTEP, child, 0, 0);
    }
    fprintf(stderr, "%llu", instructions);
}
