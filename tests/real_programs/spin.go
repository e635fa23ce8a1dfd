// Go takes a goroutine off its thread by a signal, and needs the program's own addresses for that.
package main

import (
	"fmt"
	"runtime"
)

func main() {
	go func() {
		for {
		}
	}()
	for round := 0; round < 20; round++ {
		runtime.GC()
	}
	defer func() { fmt.Println(recover()) }()
	var nothing *int
	fmt.Println(*nothing)
}
