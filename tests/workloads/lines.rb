# Two hot lines in a method that is called from two lines, each timed. See tests/src/lines.rs.
SPENT_NS = Hash.new(0)

def now_ns
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)
end

def work(turns)
  state = first = second = 0
  began_ns = now_ns
  state = (state * 31 + first) & 0xffff while (first += 1) < 3 * turns # first hot line
  between_ns = now_ns
  state = (state * 33 + second) & 0xffff while (second += 1) < turns # second hot line
  SPENT_NS["first hot line"] += between_ns - began_ns
  SPENT_NS["second hot line"] += now_ns - between_ns
end

def drive(until_ns)
  while now_ns < until_ns
    turns = rand(20_000..60_000)
    began_ns = now_ns
    work(turns) # first call
    between_ns = now_ns
    work(3 * turns) # second call
    SPENT_NS["first call"] += between_ns - began_ns
    SPENT_NS["second call"] += now_ns - between_ns
  end
end

drive(5e8)
puts "ready"
$stdout.flush
drive(5e8 + 1e9 * ARGV[0].to_f)
puts "{#{SPENT_NS.map { |line, ns| "#{line.inspect}: #{ns}" }.join(", ")}}"
