// Spends 60%, 30% and 10% of its time in three functions, for eight seconds.
package main

import "time"

//go:noinline
func heavy(state uint64) uint64 {
	for turn := uint64(0); turn < 6000000; turn += 2 {
		state = (state*state+turn)*state*state + turn // the hot line
	}
	return state
}

//go:noinline
func medium(state uint64) uint64 {
	for turn := uint64(0); turn < 3000000; turn += 2 {
		state = (state*state+turn)*state*state + turn
	}
	return state
}

//go:noinline
func light(state uint64) uint64 {
	for turn := uint64(0); turn < 1000000; turn += 2 {
		state = (state*state+turn)*state*state + turn
	}
	return state
}

func main() {
	for start, state := time.Now(), uint64(3); time.Since(start) < 8*time.Second; {
		state = light(medium(heavy(state)))
	}
}
