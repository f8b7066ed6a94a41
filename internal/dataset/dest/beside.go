package dest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// FreeName returns a name beside an output that no file has: the output's own with suffix added, or
// with a number between the two.
func FreeName(output, suffix string) (name string, err error) {
	if output = filepath.Clean(output); filepath.Base(output) == "." || filepath.Base(output) == ".." {
		if output, err = filepath.Abs(output); err != nil {
			return "", err
		}
	}
	name = output + suffix
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return name, nil
		} else if err != nil {
			return "", err
		}
		name = fmt.Sprintf("%s.%d%s", output, n, suffix)
	}
}
