package publish

import (
	"bufio"
	"errors"
	"io"
	"os"
)

// An overwriter is a buffered output in which earlier bytes can be replaced, as rdb.Overwriter describes.
type overwriter struct {
	*bufio.Writer
	sink *sink
	path string
}

// withOverwrite returns the buffer of s, as an overwriter if the file is a real one that can be opened again.
func (s *sink) withOverwrite(buffer *bufio.Writer) io.Writer {
	if file, ok := s.file.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&0o200 != 0 {
			return overwriter{buffer, s, file.Name()}
		}
	}
	return buffer
}

func (o overwriter) Overwrite(p []byte, beforeEnd int64) error {
	if err := o.Flush(); err != nil {
		return err
	}
	// The sink's own handle can only append. Its sync covers these bytes too.
	file, err := os.OpenFile(o.path, os.O_WRONLY, 0)
	if err == nil {
		_, err = file.WriteAt(p, o.sink.written-beforeEnd)
		err = errors.Join(err, file.Close())
	}
	return o.sink.output.failed(err)
}
