// Keeps some slices and drops others. Prints the bytes of each, by the runtime's own count.
package main

import (
	"fmt"
	"runtime"
)

var rows = make([][]int64, 200000)
var last []int64

func keep() {
	for row := range rows {
		rows[row] = make([]int64, 128) // the kept
	}
}

//go:noinline
func churn() {
	for turn := 0; turn < 200000; turn++ {
		last = make([]int64, 256) // the garbage
	}
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func main() {
	before := allocated()
	keep()
	between := allocated()
	churn()
	fmt.Printf("{\"keep\": %d, \"churn\": %d}\n", between-before, allocated()-between)
	runtime.GC()
}
