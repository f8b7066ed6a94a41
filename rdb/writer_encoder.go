package rdb

import "io"

// Encoder is about to leave the API: use pipeline.ToRDB.
type Encoder = encoder

// NewEncoder is about to leave the API: use pipeline.ToRDB.
func (w *Writer) NewEncoder(out io.Writer) *Encoder { return w.newEncoder(out) }

// WriteEncoded is about to leave the API: use pipeline.ToRDB.
func (w *Writer) WriteEncoded(db int, p []byte) error { return access{}.WriteEncoded(w, db, p) }
