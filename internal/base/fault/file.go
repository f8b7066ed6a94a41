package fault

import "fmt"

// A FileError says in which file an error was met, and leaves its class as it is.
type FileError struct {
	Path string
	Err  error
}

// InFile puts a path before an error.
func InFile(path string, err error) error { return &FileError{path, err} }

func (e *FileError) Error() string { return fmt.Sprintf("%q: %v", e.Path, e.Err) }

func (e *FileError) Unwrap() error { return e.Err }
