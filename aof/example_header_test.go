package aof_test

import (
	"fmt"

	"github.com/rdbtool/rdbtool/aof"
)

// A command of text and numbers is encoded piece by piece, with no slice of arguments.
func ExampleAppendHeader() {
	command := aof.AppendHeader(nil, 3)
	command = aof.AppendArg(command, "INCRBY")
	command = aof.AppendArg(command, "visits")
	command = aof.AppendInt(command, 12)
	fmt.Printf("%q\n", command)
	// Output: "*3\r\n$6\r\nINCRBY\r\n$6\r\nvisits\r\n$2\r\n12\r\n"
}
