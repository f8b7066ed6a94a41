// Package testserver runs real Redis and Valkey servers, the source of every
// expected value in this project's tests.
//
// Tests use [Each] and [Start], whose methods fail the test on error. Programs
// use [Launch], whose methods return errors. The package knows nothing of the
// file formats, so it cannot share a mistake with the code that it judges.
package testserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Kind names a server release. It is also the name of the release's folder.
type Kind string

// The releases that "make servers" installs.
const (
	Redis62 Kind = "redis-6.2.6"
	Redis72 Kind = "redis-7.2.11"
	Redis74 Kind = "redis-7.4.7"
	Redis88 Kind = "redis-8.8.0"
	Valkey9 Kind = "valkey-9.1.0"
)

// Kinds lists every release.
var Kinds = []Kind{Redis62, Redis72, Redis74, Redis88, Valkey9}

// ErrNotInstalled reports that a server's program is missing.
var ErrNotInstalled = errors.New(`not installed: run "make servers" or set RDBTOOL_SERVERS`)

// IsValkey reports whether the server is Valkey rather than Redis.
func (k Kind) IsValkey() bool { return k == Valkey9 }

// HasAOFDir reports whether the AOF is a directory with a manifest, and may hold timestamps.
func (k Kind) HasAOFDir() bool { return k != Redis62 }

// HasFunctions reports whether the server has function libraries.
func (k Kind) HasFunctions() bool { return k != Redis62 }

// HasFieldTTLs reports whether the fields of a hash can expire.
func (k Kind) HasFieldTTLs() bool { return k != Redis62 && k != Redis72 }

// HasArrays reports whether the server has the array type.
func (k Kind) HasArrays() bool { return k == Redis88 }

// HasVectorSets reports whether the server has the vector set module.
func (k Kind) HasVectorSets() bool { return k == Redis88 }

// Program returns the path of one of the release's programs: "server", "cli",
// "check-rdb" or "check-aof". Releases are looked for in the folder that
// RDBTOOL_SERVERS names, or else in .servers at the root of the module.
func (k Kind) Program(name string) (string, error) {
	dir := os.Getenv("RDBTOOL_SERVERS")
	if dir == "" {
		root, err := ModuleRoot()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(root, ".servers")
	}
	fork, _, _ := strings.Cut(string(k), "-")
	path := filepath.Join(dir, string(k), "bin", fork+"-"+name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is %w", k, ErrNotInstalled)
	}
	return filepath.Abs(path)
}

// ModuleRoot returns the nearest folder, from the working directory up, that holds go.mod.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is not inside a Go module")
		}
		dir = parent
	}
}
