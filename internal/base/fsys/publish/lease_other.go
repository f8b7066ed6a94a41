//go:build !linux

package publish

import (
	"errors"
	"io/fs"
)

func isLocal(string) bool { return false }

func askKernel(string, fs.FileInfo) (access, error) {
	return unused, errors.New("only Linux says who has a file open")
}
