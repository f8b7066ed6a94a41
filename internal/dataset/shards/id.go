package shards

import (
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/rdbtool/rdbtool/internal/base/private"
)

// headSize covers an RDB's time, replication ID and offset, key counts and first keys. Its checksum vouches for the rest.
const headSize = 4096

// IDOf returns the ID of an RDB from its first 4 KiB, before any gzip or zstd.
func IDOf(head []byte) string {
	sum := sha256.Sum256(head[:min(len(head), headSize)])
	return hex.EncodeToString(sum[:16])
}

// Identifying wraps a function that writes the shard's RDB, and sets its ID.
func (s *Shard) Identifying(fill func(io.Writer) error) func(io.Writer) error {
	return func(out io.Writer) error {
		w := &headWriter{out: out}
		defer func() { s.ID = IDOf(w.head) }()
		if later, ok := out.(private.Overwriter); ok {
			return fill(headOverwriter{w, later})
		}
		return fill(w)
	}
}

type headWriter struct {
	out  io.Writer
	head []byte
	size int64
}

func (w *headWriter) Write(p []byte) (int, error) {
	w.head, w.size = append(w.head, p[:min(len(p), headSize-len(w.head))]...), w.size+int64(len(p))
	return w.out.Write(p)
}

type headOverwriter struct {
	*headWriter
	later private.Overwriter
}

func (w headOverwriter) Overwrite(p []byte, beforeEnd int64) error {
	if at := w.size - beforeEnd; at < int64(len(w.head)) {
		copy(w.head[at:], p)
	}
	return w.later.Overwrite(p, beforeEnd)
}
