-- Each function has a loop of its own, so each is compiled by itself.
jit.opt.start("maxtrace=20000", "maxmcode=65536")
local sum = 0
for i = 1, 5000 do
  sum = sum + load("local s = 0 for j = 1, 2000 do s = s + j % " .. i .. " end return s")()
end
print(sum)
