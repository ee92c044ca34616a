// Two hot lines in a function that is called from two lines, each timed. See tests/src/lines.rs.
package main

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"
)

const clockThreadCPUTime = 3

var spentNs = map[string]int64{}

func nowNs() int64 {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockThreadCPUTime, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}

//go:noinline
func work(turns int) int {
	state := 1
	beganNs := nowNs()
	for turn := 0; turn < 3*turns; turn++ { state = (state*31 + turn) % 65521 } // first hot line
	betweenNs := nowNs()
	for turn := 0; turn < turns; turn++ { state = (state*33 + turn) % 65521 } // second hot line
	spentNs["first hot line"] += betweenNs - beganNs
	spentNs["second hot line"] += nowNs() - betweenNs
	return state
}

//go:noinline
func drive(untilNs int64) {
	for nowNs() < untilNs {
		turns := 50_000 + rand.Intn(100_000)
		beganNs := nowNs()
		work(turns) // first call
		betweenNs := nowNs()
		work(3 * turns) // second call
		spentNs["first call"] += betweenNs - beganNs
		spentNs["second call"] += nowNs() - betweenNs
	}
}

func main() {
	// The clock is the thread's.
	runtime.LockOSThread()
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	drive(5e8)
	fmt.Println("ready")
	drive(int64(5e8 + 1e9*seconds))
	json.NewEncoder(os.Stdout).Encode(spentNs)
}
