//go:build !unix

package main

import "os"

// peakMemory is unknown here, where the servers do not run either.
func peakMemory(*os.ProcessState) uint64 { return 0 }
