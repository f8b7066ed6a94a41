package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/rdbtool/rdbtool/aof"
	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/codec/inline"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// OpenFiles is Open for a command that looks at damage. It returns the decompressed bytes of a file or
// pipe, unless they are of some other format. For an AOF directory it returns no bytes: that lies at the
// source's Location in its Tree. The caller closes the source.
func OpenFiles(ctx context.Context, path string, options Options) (*Source, *io.SectionReader, error) {
	s := &Source{events: options.Events}
	if IsServerURL(path) {
		return nil, nil, ErrServer
	}
	err := s.find(ctx, path, options.Stdin)
	if err == nil && s.members != nil {
		err = s.refuseMembers()
	}
	if err == nil && options.NeedAllFiles && !s.isAOFDir() {
		err = s.checkAOFFile(options.NeedAllFiles)
	}
	if err == nil && !s.isAOFDir() {
		err = s.keepDamaged()
	}
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	s.Location.announce(s.events)
	return s, s.stored, nil
}

// OpenBytes is OpenFiles for a command that takes one file. Of an AOF directory that is the first.
func OpenBytes(ctx context.Context, path string, options Options) (*Source, *io.SectionReader, error) {
	s, data, err := OpenFiles(ctx, path, options)
	if err != nil {
		return nil, nil, err
	}
	if data != nil && s.Location.Passed == "" {
		_, role := s.role()
		s.NamedBase = role == aof.Base
		return s, data, nil
	}
	if err = s.open(options); err == nil {
		err = s.refuseHiddenRDB(ctx, path, options)
	}
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	if data == nil {
		s.Path, s.IsBase, data = s.AOF.Parts[0].Path, true, s.AOF.Parts[0].Open()
	}
	s.Kind, s.AOF = RDB, nil
	return s, data, nil
}

func (s *Source) keepDamaged() error {
	_, err := s.keep()
	// What came before the damage in a compressed file is still worth having.
	if damage, ok := errors.AsType[*Error](err); ok {
		s.events.Say(fmt.Sprintf("%v. Reading the %s before that.", damage, display.Size(s.stored.Size())))
		s.CutShort = true
	} else if err != nil {
		return err
	}
	if !s.CutShort && isTyped(s.head, filepath.Base(s.Location.Path)) {
		if err := s.convertTyped(); !errors.Is(err, inline.ErrRESP) {
			return err
		}
	}
	tail, err := resp.Tail(s.stored, headSize)
	if err != nil {
		return err
	}
	if what := foreignKind(s.head, tail); what != "" {
		return &Error{s.Path, fmt.Errorf("this is no RDB or AOF, damaged or not: it looks like %s", what)}
	}
	if _, err := sniff(s.head, filepath.Base(s.Location.Path), false); err != nil {
		s.Unrecognised = &Error{s.Path, err}
	}
	return nil
}
