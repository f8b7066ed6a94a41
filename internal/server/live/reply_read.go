package live

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
)

const (
	// deepestReply is far beyond any that a server gives to our commands.
	deepestReply = 64
	longestLine  = 16 << 20
)

// readReply reads one RESP2 reply. Client libraries allocate whatever length a reply states, and
// recurse without a limit, so a wrong port or a broken proxy could end the program.
func readReply(in *bufio.Reader, depth int) (Reply, error) {
	line, err := readLine(in)
	if err != nil {
		return Reply{}, err
	}
	kind, rest := line[0], line[1:]
	switch kind {
	case '+':
		if string(rest) == "OK" { // spares a copy
			return Reply{Status: "OK"}, nil
		}
		return Reply{Status: string(rest)}, nil
	case '-':
		return Reply{Failure: cmp.Or(string(rest), "ERR")}, nil
	}
	n, err := strconv.ParseInt(string(rest), 10, 64)
	r := Reply{Number: n}
	switch {
	case err != nil:
		err = errNotRESP
	case kind == ':':
	case n == -1 && (kind == '$' || kind == '*'):
		r = Reply{IsNull: true}
	case n >= 0 && kind == '$':
		r.Text, err = readText(in, n)
	case n >= 0 && kind == '*' && depth < deepestReply:
		r.Items = make([]Reply, 0, min(n, 1024))
		for ; n > 0 && err == nil; n-- {
			var item Reply
			item, err = readReply(in, depth+1)
			r.Items = append(r.Items, item)
		}
	default:
		err = errNotRESP
	}
	if err != nil {
		return Reply{}, err
	}
	return r, nil
}

// readLine returns a line that is not empty, without its CRLF. It is lent until the next read.
func readLine(in *bufio.Reader) ([]byte, error) {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line = bytes.Clone(line)
		for errors.Is(err, bufio.ErrBufferFull) && len(line) < longestLine {
			var more []byte
			more, err = in.ReadSlice('\n')
			line = append(line, more...)
		}
	}
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	if line, ended := bytes.CutSuffix(line, []byte("\r\n")); ended && len(line) > 0 {
		return line, nil
	}
	return nil, errNotRESP
}

// readText allocates in steps as the bytes arrive, so that a long text is hardly copied.
func readText(in *bufio.Reader, size int64) ([]byte, error) {
	const firstStep, growth = 1 << 20, 512
	text := []byte{}
	for have := int64(0); have < size; have = int64(len(text)) {
		step := int(min(size-have, max(firstStep, min(growth*have, growth*firstStep))))
		text = slices.Grow(text, step)[:len(text)+step]
		if _, err := io.ReadFull(in, text[have:]); errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, io.EOF
		} else if err != nil {
			return nil, err
		}
	}
	end, err := in.Peek(2)
	if err != nil {
		return nil, err
	} else if string(end) != "\r\n" {
		return nil, errNotRESP
	}
	_, err = in.Discard(2)
	return text, err
}
