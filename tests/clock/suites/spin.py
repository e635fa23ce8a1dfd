import ctypes, mmap, timeit

def seconds(rounds):
    # mov eax, ROUNDS; again: dec eax; jnz again; ret
    page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(b"\xb8" + rounds.to_bytes(4, "little") + b"\xff\xc8\x75\xfc\xc3")
    spin = ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
    return min(timeit.repeat(spin, number=1000)) / 1000

# A call from Python takes some hundreds of instructions, so a call with one round is taken off.
print("spin", round((seconds(1001) - seconds(1)) * 1e9, 3))
