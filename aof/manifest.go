package aof

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

const (
	// DefaultPrefix is the servers' default for appendfilename.
	DefaultPrefix = "appendonly.aof"
	// ManifestSuffix follows the prefix in the name of a manifest.
	ManifestSuffix = ".manifest"

	maxManifestLine = 1024
)

// A PartType is the role of a file in a manifest.
type PartType byte

// The roles of a file.
const (
	Base        PartType = 'b' // the state at the last rewrite, loaded first
	Incremental PartType = 'i' // commands logged since
	History     PartType = 'h' // obsolete, never loaded
)

// A ManifestEntry is one line of a manifest.
type ManifestEntry struct {
	Name string // with no directory
	Seq  int64  // from 1
	Type PartType
}

// A Manifest lists the files of a multi-part AOF.
type Manifest struct {
	Entries []ManifestEntry
}

// Live returns the entries that a server loads, in the order that it does.
func (m *Manifest) Live() []ManifestEntry {
	return append(m.ofType(Base), m.ofType(Incremental)...)
}

// ofType returns the entries of one type, in listed order.
func (m *Manifest) ofType(t PartType) []ManifestEntry {
	var entries []ManifestEntry
	for _, e := range m.Entries {
		if e.Type == t {
			entries = append(entries, e)
		}
	}
	return entries
}

// ParseManifest reads a manifest. One that a server would refuse, that lists
// nothing to load, or that would load a file twice is a [*FormatError].
// Replication offsets and other optional words are not kept.
func ParseManifest(r io.Reader) (*Manifest, error) {
	var (
		m      Manifest
		rules  manifestRules
		offset int64
	)
	lines := bufio.NewReaderSize(r, maxManifestLine)
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			err = fmt.Errorf("longer than %d bytes", maxManifestLine)
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case len(line) == 0:
			if err := rules.finish(); err != nil {
				return nil, &FormatError{Err: err}
			}
			return &m, nil
		case line[0] == '#':
			err = nil
		default:
			var e ManifestEntry
			if e, err = parseManifestLine(string(line)); err == nil {
				m.Entries, err = append(m.Entries, e), rules.admit(e)
			}
		}
		if err != nil {
			return nil, &FormatError{Offset: offset, Err: fmt.Errorf("manifest line %d: %w", number, err)}
		}
		offset += int64(len(line))
	}
}

func parseManifestLine(line string) (ManifestEntry, error) {
	var e ManifestEntry
	words, err := new(resp.Splitter).Split([]byte(line))
	switch {
	case strings.HasPrefix(line, resp.ByteOrderMark):
		return e, resp.ErrByteOrderMark
	case err != nil:
		return e, err
	case len(words) == 0:
		return e, resp.ErrBlankLine
	case !strings.HasSuffix(line, "\n"):
		return e, errors.New("no line end")
	case len(words)%2 != 0:
		return e, errors.New("an odd number of words")
	}
	for ; len(words) > 0; words = words[2:] {
		switch value := string(words[1]); strings.ToLower(string(words[0])) {
		case "file":
			e.Name = value
		case "seq":
			if e.Seq, err = strconv.ParseInt(value, 10, 64); err != nil {
				return e, fmt.Errorf("seq %q is not a number", value)
			}
		case "type":
			if value != "" {
				e.Type = PartType(value[0]) // servers look no further
			}
		}
	}
	return e, nil
}

// MarshalText returns the manifest as a server writes it. It refuses what
// [ParseManifest] would.
func (m *Manifest) MarshalText() ([]byte, error) {
	var (
		text  []byte
		rules manifestRules
	)
	for _, e := range m.Entries {
		if err := rules.admit(e); err != nil {
			return nil, fmt.Errorf("manifest: %w", err)
		}
		line := fmt.Sprintf("file %s seq %d type %c\n", quoteWord(e.Name), e.Seq, e.Type)
		if len(line) > maxManifestLine {
			return nil, fmt.Errorf("manifest: the name %q is too long", e.Name)
		}
		text = append(text, line...)
	}
	if err := rules.finish(); err != nil {
		return nil, err
	}
	return text, nil
}

// manifestRules checks each entry against those before it.
type manifestRules struct {
	live    map[string]bool
	hasBase bool
	lastSeq int64
}

func (r *manifestRules) admit(e ManifestEntry) error {
	switch {
	case e.Name == "":
		return errors.New("no file name")
	case !isFileName(e.Name):
		return fmt.Errorf("%q is not the name of a file in the manifest's directory", e.Name)
	case e.Seq < 1:
		return fmt.Errorf("%q needs a seq of 1 or more", e.Name)
	case e.Type == History:
		return nil
	case e.Type != Base && e.Type != Incremental:
		return fmt.Errorf("%q needs the type b, i or h", e.Name)
	case e.Type == Base && r.hasBase:
		return fmt.Errorf("%q is a second base", e.Name)
	case e.Type == Incremental && e.Seq <= r.lastSeq:
		return fmt.Errorf("%q has seq %d, which does not rise above %d", e.Name, e.Seq, r.lastSeq)
	case r.live[e.Name]:
		return fmt.Errorf("%q is listed twice", e.Name)
	case e.Type == Base:
		r.hasBase = true
	default:
		r.lastSeq = e.Seq
	}
	if r.live == nil {
		r.live = map[string]bool{}
	}
	r.live[e.Name] = true
	return nil
}

func (r *manifestRules) finish() error {
	if len(r.live) == 0 {
		return errors.New("the manifest is empty: it lists no file to load")
	}
	return nil
}

func isFileName(name string) bool {
	return name != "." && filepath.IsLocal(name) && !strings.ContainsAny(name, "/\\\x00")
}

// quoteWord is the reverse of [resp.Splitter].
func quoteWord(word string) string {
	const escapedBytes, escapeLetters = "\n\r\t\a\b\"\\", `nrtab"\`
	var text []byte
	for _, c := range []byte(word) {
		if i := strings.IndexByte(escapedBytes, c); i >= 0 {
			text = append(text, '\\', escapeLetters[i])
		} else if c < ' ' || c > '~' {
			text = fmt.Appendf(text, `\x%02x`, c)
		} else {
			text = append(text, c)
		}
	}
	if len(text) == len(word) && !strings.ContainsAny(word, " '") {
		return word
	}
	return `"` + string(text) + `"`
}
