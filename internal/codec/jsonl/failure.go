package jsonl

import (
	"io"
	"strings"
)

// typeError is the type of the object that ends a failed dump. It is also the name of the field that says why.
const typeError = "error"

// WriteFailure ends a dump that has failed with a line that a [Reader] refuses.
// The lines before it would otherwise pass for all of the data.
func WriteFailure(w io.Writer, cause error) error {
	_, err := w.Write(appendCause([]byte(`{"type":"`+typeError+`"`), cause))
	return err
}

// typeUnreplayed is the type of the object that names the search commands whose effect a dump lacks, and the name of that field.
const typeUnreplayed = "unreplayed"

// WriteUnreplayed writes a line that a [Reader] refuses, since the lines beside it lack the effect of these search commands.
func WriteUnreplayed(w io.Writer, commands []string) error {
	line := []byte(`{"type":"` + typeUnreplayed + `","` + typeUnreplayed + `":`)
	_, err := w.Write(append(AppendString(line, []byte(strings.Join(commands, " "))), "}\n"...))
	return err
}

func (p *parser) refuseUnreplayed() {
	p.lx.failf("these lines lack the changes that an AOF made to search indexes: convert the AOF itself, or remove this line to go on with all the keys")
}

func appendCause(line []byte, cause error) []byte {
	return append(AppendString(append(line, `,"`+typeError+`":`...), []byte(cause.Error())), "}\n"...)
}

func (p *parser) refuseFailedDump() {
	p.lx.failf("the dump that wrote these lines failed here, so keys are missing: correct what it reported, and run it again")
}
