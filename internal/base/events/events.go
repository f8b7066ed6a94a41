// Package events is how the engine tells of its progress. What a person sees of that is up to the caller.
package events

import "io"

// A Sink receives events, from any goroutine. A nil Sink ignores them.
type Sink struct {
	OnNote    func(text string)
	OnStep    func(label string, totalBytes int64) (end func())
	OnAdvance func(bytes int)
}

// Say reports something that the user should know.
func (s *Sink) Say(text string) {
	if s != nil {
		s.OnNote(text)
	}
}

// Begin reports a step of about total bytes, or 0 if that is not known. It returns the function that ends it.
func (s *Sink) Begin(label string, total int64) (end func()) {
	if s == nil {
		return func() {}
	}
	return s.OnStep(label, total)
}

// Advance adds bytes to the present step.
func (s *Sink) Advance(bytes int) {
	if s != nil {
		s.OnAdvance(bytes)
	}
}

// Counting returns w, and tells count of the bytes that it has taken.
func Counting(w io.Writer, count func(bytes int)) io.Writer { return countingWriter{w, count} }

type countingWriter struct {
	io.Writer
	count func(int)
}

func (c countingWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.count(n)
	return n, err
}
