package rdb

import (
	"errors"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
)

func init() { private.Offer[private.Readers[Reader]](access{}) }

func (access) DropLarge(r *Reader, check bool) {
	r.dropsLarge, r.checksLarge = true, check
	if r.inner != nil {
		r.inner.dropsLarge, r.inner.checksLarge = true, check
	}
}

// dropped stands where the bytes of a value were not kept.
type dropped struct{}

func (dropped) ReadAt([]byte, int64) (int, error) {
	return 0, errors.New("the value was not kept")
}

// dropValue frames a value without keeping it.
func (r *Reader) dropValue(c *cursor, v *Value) {
	if r.checksLarge {
		r.checkPassing(c, *v)
	} else {
		c.skipValue(v.encoding)
	}
	v.tail = &blob{at: dropped{}, size: c.offset() - v.offset}
}

// checkPassing frames a value, and checks its bytes as they pass.
func (r *Reader) checkPassing(c *cursor, v Value) {
	passing, pipe := io.Pipe()
	v.tail = &blob{once: passing}
	verdict := make(chan error, 1)
	go func() {
		verdict <- v.Check()
		_ = passing.Close()
	}()
	c.flushTee()
	c.tee = func(p []byte) error {
		_, _ = pipe.Write(p) // it fails once the check has its verdict
		return r.sum(p)
	}
	c.skipValue(v.encoding)
	c.flushTee()
	_ = pipe.Close()
	if err := <-verdict; err != nil {
		c.stop(err)
	}
}
