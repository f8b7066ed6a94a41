// Crossvet runs the checks of go vet from source. For another GOOS, go vet
// first compiles every dependency, which takes several times as long.
package main

import (
	"golang.org/x/tools/go/analysis/multichecker"
	"golang.org/x/tools/go/analysis/suite/vet"
)

func main() { multichecker.Main(vet.Suite...) }
