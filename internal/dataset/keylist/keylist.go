// Package keylist reads files with the name of a key on each line.
package keylist

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/keyname"
	"github.com/rdbtool/rdbtool/internal/codec/jsonl"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
	"github.com/rdbtool/rdbtool/internal/pipeline/selection"
)

// A file at these limits takes under 1 GB.
const largestFile, mostLines = 256 << 20, 8_000_000

var (
	// numbered is how redis-cli shows an item of an array on a terminal.
	numbered = regexp.MustCompile(`^\d+\) (".*")$`)
	jsonLine = regexp.MustCompile(`^\{("[^"]*":.*)?"key": ?".*\}$`)
)

// Lists gathers the names of one or more files.
type Lists struct {
	// Names is nil until a file has been read.
	Names *selection.List
	// files holds the lines of each file, and items counts them all: they are the items of Names.
	files    []iter.Seq[string]
	items    int
	splitter resp.Splitter
}

// Read adds the names of a file. Empty lines are passed over.
func (l *Lists) Read(r io.Reader) error {
	var all strings.Builder
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil {
			all.Grow(int(min(info.Size(), largestFile)) + 1)
		}
	}
	if _, err := io.Copy(&all, io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), largestFile+1)); err != nil {
		return err
	} else if all.Len() > largestFile {
		return fmt.Errorf("it is above the limit of %s: give it as several files", display.Size(largestFile))
	}
	text, lineEnd := all.String(), "\n"
	if !strings.Contains(text, lineEnd) {
		lineEnd = "\r"
	}
	count := strings.Count(text, lineEnd)
	if count > mostLines {
		return fmt.Errorf("it has more than the limit of %s lines: give it as several files", display.Number(mostLines))
	}
	if l.Names == nil {
		l.Names = selection.NewList(min(count, len(text)/8))
	}
	defer l.Names.Settle()
	lines := func(yield func(string) bool) {
		for line := range strings.SplitSeq(text, lineEnd) {
			if !yield(strings.TrimSuffix(line, "\r")) {
				return
			}
		}
	}
	l.files = append(l.files, lines)
	number := 0
	for line := range lines {
		number, l.items = number+1, l.items+1
		if err := l.add(line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

// add takes a line as the name that it is, and also as the one that it would be without its padding, quotes or base64.
func (l *Lists) add(line string) error {
	bare := strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) // files that were joined have a mark each
	switch {
	case bare == "":
		return nil
	case strings.IndexByte(line, 0) >= 0:
		return errors.New("it holds a NUL byte, so this is no list of names; write a binary name as base64: and its base64")
	case bare[0] == '{' && jsonLine.MatchString(bare):
		return errors.New("it is JSON, not a name; jq -r .key gives the names")
	}
	names := append(make([]string, 0, 4), line)
	if bare != line {
		names = append(names, bare)
	}
	if bare[len(bare)-1] == '"' {
		names = append(names, l.unquote(bare)...)
	}
	if last := names[len(names)-1]; strings.HasPrefix(last, jsonl.Base64Prefix) {
		for _, meaning := range keyname.Meanings(last)[1:] {
			names = append(names, string(meaning))
		}
	}
	for _, name := range names {
		l.Names.Add(name, l.items-1)
	}
	return nil
}

// unquote reads a name in quotes as redis-cli shows it, or else as a spreadsheet saves it.
func (l *Lists) unquote(text string) []string {
	if m := numbered.FindStringSubmatch(text); m != nil {
		text = m[1]
	}
	if len(text) < 2 || text[0] != '"' {
		return nil
	}
	if words, err := l.splitter.Split([]byte(text)); err == nil && len(words) == 1 {
		return []string{string(words[0])}
	}
	return []string{strings.ReplaceAll(text[1:len(text)-1], `""`, `"`)}
}

// Unmet says which of the names have selected no key. It returns "" if all have.
func (l *Lists) Unmet() string {
	const mostShown = 3
	var listed, unmet int64
	var examples []string
	item := 0
	for _, lines := range l.files {
		for line := range lines {
			isListed, isMet := l.Names.Item(item)
			item++
			if !isListed {
				continue
			}
			listed++
			if isMet {
				continue
			}
			if unmet++; unmet <= mostShown {
				examples = append(examples, fmt.Sprintf("%.100q", line))
			}
		}
	}
	switch {
	case l.Names != nil && listed == 0:
		return "The list of names is empty, and selects no key."
	case unmet == 0:
		return ""
	case unmet > mostShown:
		examples = append(examples, "...")
	}
	return fmt.Sprintf("%s of the list's %s selected no key: %s", display.Number(unmet), display.Count(listed, "name"), strings.Join(examples, ", "))
}
