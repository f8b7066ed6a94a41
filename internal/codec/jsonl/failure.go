package jsonl

import "io"

// typeError is the type of the object that ends a failed dump. It is also the name of the field that says why.
const typeError = "error"

// WriteFailure ends a dump that has failed with a line that a [Reader] refuses.
// The lines before it would otherwise pass for all of the data.
func WriteFailure(w io.Writer, cause error) error {
	_, err := w.Write(appendCause([]byte(`{"type":"`+typeError+`"`), cause))
	return err
}

func appendCause(line []byte, cause error) []byte {
	return append(AppendString(append(line, `,"`+typeError+`":`...), []byte(cause.Error())), "}\n"...)
}

func (r *Reader) refuseFailedDump() {
	r.lx.failf("the dump that wrote these lines failed here, so keys are missing: correct what it reported, and run it again")
}
