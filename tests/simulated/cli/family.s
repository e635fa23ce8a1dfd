# A program of known length, with no libc. It forks a child and starts a thread, and each of the
# three goes 1,000 times round a loop. A system call is one instruction.

    .intel_syntax noprefix
    .globl _start
    .lcomm fresh, 1
_start:
    inc byte ptr [rip + fresh]  # a page fault, which the rig spares the code
    mov eax, 57             # fork
    syscall
    test eax, eax
    jz work
    mov eax, 61             # wait4(-1, 0, 0, 0); exec has zeroed the other registers
    mov edi, -1
    syscall
    mov eax, 56             # clone(VM | SIGHAND | VFORK | THREAD), which waits for the thread
    mov edi, 0x14900
    syscall
work:
    mov ecx, 1000
1:  dec ecx
    jnz 1b
    mov eax, 60             # exit(0), of this thread
    xor edi, edi
    syscall
