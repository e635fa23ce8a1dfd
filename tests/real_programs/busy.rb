# Threads, fibers, the collector, a signal, a child and a stack that overflows.
threads = (1..4).map { |step| Thread.new { (1..100_000).sum { |number| (number * step).to_s.size } } }
p threads.map(&:value)
p Enumerator.produce(1) { |number| number * 3 }.then { |powers| Array.new(20) { powers.next } }.last
GC.start

caught = Queue.new
trap("USR1") { caught << :trapped }
Process.wait(fork { Process.kill("USR1", Process.ppid) })
p caught.pop, $?.exitstatus

def descend = [1].each { descend }
begin
  descend
rescue SystemStackError => error
  p error.class
end
