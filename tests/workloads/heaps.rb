# Keeps some objects and drops others. Prints the bytes of each.
require "objspace"

def keep(rows)
  rows.each_index { |index| rows[index] = Object.new } # the kept
end

def churn(turns)
  turns.times { Object.new } # the garbage
end

$rows = Array.new(1_000_000)
keep($rows)
churn(3_000_000)
each = ObjectSpace.memsize_of(Object.new)
puts %({"keep": #{1_000_000 * each}, "churn": #{3_000_000 * each}})
