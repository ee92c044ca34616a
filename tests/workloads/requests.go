// Four goroutines serve 400 requests, each under a label, and one request in 20 sleeps. Prints the nanoseconds of the
// slow ones, and of the others.
package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
)

var slow, usual, sink int64

// It recurses, so that the goroutine's stack moves in the middle of a request.
//
//go:noinline
func compute(depth, turns int) (sum int64) {
	if depth > 0 {
		return compute(depth-1, turns) + 1
	}
	for turn := 0; turn < turns; turn++ {
		sum = sum*31 + int64(turn)
	}
	return sum
}

//go:noinline
func refresh() {
	time.Sleep(200 * time.Millisecond) // the slow line
}

//go:noinline
func handle(number int) {
	if number%20 == 7 {
		refresh()
	}
	atomic.AddInt64(&sink, compute(number, 1000000*(1+2*(number%2))))
}

func serve(first int) {
	for number := first; number < first+100; number++ {
		route := []string{"/light", "/heavy"}[number%2]
		pprof.Do(context.Background(), pprof.Labels("route", route, "run", "x"), func(context.Context) {
			began := time.Now()
			handle(number)
			if number%20 == 7 {
				atomic.AddInt64(&slow, int64(time.Since(began)))
			} else {
				atomic.AddInt64(&usual, int64(time.Since(began)))
			}
		})
		time.Sleep(5 * time.Millisecond)
	}
}

func main() {
	var running sync.WaitGroup
	for worker := 0; worker < 4; worker++ {
		running.Add(1)
		go func(first int) {
			serve(first)
			running.Done()
		}(100 * worker)
	}
	running.Wait()
	fmt.Println(slow, usual)
}
