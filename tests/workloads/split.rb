# Spends 60%, 30% and 10% of its time in three methods, for as many CPU seconds as it is told.
def heavy(state, turn = 0)
  state = (state * 31 + turn) & 0xffff while (turn += 1) < 600_000 # the hot line
  state
end

def medium(state, turn = 0)
  state = (state * 31 + turn) & 0xffff while (turn += 1) < 300_000
  state
end

def light(state, turn = 0)
  state = (state * 31 + turn) & 0xffff while (turn += 1) < 100_000
  state
end

light(medium(heavy(3))) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < ARGV[0].to_f
