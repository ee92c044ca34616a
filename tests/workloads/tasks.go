// Goroutines that wait while no thread waits for them. Prints the nanoseconds that each function waited in all.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var napped, received, crowded int64
var running sync.WaitGroup

//go:noinline
func nap(length time.Duration) {
	began := time.Now()
	time.Sleep(length) // the nap
	atomic.AddInt64(&napped, int64(time.Since(began)))
}

//go:noinline
func produce(queue chan bool) {
	for turn := 0; turn < 40; turn++ {
		nap(50 * time.Millisecond) // the call
	}
	queue <- true
}

//go:noinline
func receive(queue chan bool) {
	began := time.Now()
	<-queue // the receive
	atomic.AddInt64(&received, int64(time.Since(began)))
}

func crowd() {
	began := time.Now()
	time.Sleep(2 * time.Second)
	atomic.AddInt64(&crowded, int64(time.Since(began)))
	running.Done()
}

func main() {
	size, _ := strconv.Atoi(os.Args[1])
	running.Add(size)
	for index := 0; index < size; index++ {
		go crowd()
	}
	queue := make(chan bool)
	go produce(queue)
	receive(queue)
	running.Wait()
	fmt.Printf("{\"nap\": %d, \"receive\": %d, \"crowd\": %d}\n", napped, received, crowded)
}
