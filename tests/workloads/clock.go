// Spends its time reading the clock, for which Go goes over to another stack.
package main

import "time"

//go:noinline
func watchClock() {
	for start := time.Now(); time.Now().Sub(start) < 2*time.Second; {
	}
}

func main() {
	watchClock()
}
