-- Each loop gets a trace, and later a side exit that is patched into it.
assert(jit.status())
local sum = 0
for step = 1, 100 do
    local loop = ("local s = 0 for i = 1, 5000 do s = s + (i < 2500 and i %% %d or 1) end return s"):format(step)
    sum = sum + load(loop)()
    if step == 50 then jit.flush() end
end
print(sum, pcall(error, "unwound", 0))

local ffi = require("ffi")
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(const int *, const int *));")
local numbers = ffi.new("int[4]", 3, 1, 4, 2)
ffi.C.qsort(numbers, 4, 4, function(one, other) return one[0] - other[0] end)
print(numbers[0], numbers[3])
