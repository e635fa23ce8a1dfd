# A loop of known length that a timer interrupts. It prints how often its handler ran, as eight bytes,
# and fails if the handler ever saw an address that is not the program's.

    .intel_syntax noprefix
    .globl _start
    .data
action: .quad 0, 0x04000004, 0, 0   # SA_RESTORER | SA_SIGINFO
timer:  .quad 0, 0, 0, 10            # once, after 10 microseconds
never:  .quad 0, 0, 0, 0
caught: .quad 0
strays: .quad 0
sum:    .quad 0

    .text
_start:                             # 12 instructions
    lea rsi, [rip + action]
    lea rax, [rip + handler]
    mov [rsi], rax
    lea rax, [rip + restorer]
    mov [rsi + 16], rax
    mov eax, 13                     # rt_sigaction(SIGALRM)
    mov edi, 14
    xor edx, edx
    mov r10d, 8
    syscall
    mov r14d, 1000
    lea r13, [rip + leaf]
stretch:                            # 7 instructions besides its rounds
    mov eax, 38                     # setitimer(ITIMER_REAL)
    xor edi, edi
    lea rsi, [rip + timer]
    syscall
    mov r12d, 10000
round:                              # 15 instructions in an even round, and 16 in an odd one
    call leaf
    call r13
    test r12b, 1
    jz 1f
    nop
1:  jmp 2f
2:  mov r11, r12
    mov rcx, r11
    sub rcx, 1
    mov r12, rcx
    jmp 3f
leaf:                               # 2 instructions
    add qword ptr [rip + sum], 1
    ret
3:  jnz round
    dec r14d
    jnz stretch

    mov eax, 38                     # 13 instructions
    lea rsi, [rip + never]
    syscall
    mov eax, 1
    mov edi, 1
    lea rsi, [rip + caught]
    mov edx, 8
    syscall
    cmp qword ptr [rip + sum], 20000000
    setne dil
    or dil, [rip + strays]
    mov eax, 231
    syscall

handler:                            # 10 instructions, with the restorer
    add qword ptr [rip + caught], 1
    mov rax, [rdx + 168]            # the interrupted rip
    lea rcx, [rip + _start]
    sub rax, rcx
    cmp rax, 4096
    setae al
    or [rip + strays], al
    ret
restorer:
    mov eax, 15
    syscall
