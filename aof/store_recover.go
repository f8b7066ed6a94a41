package aof

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/base/fsys/publish"
	"github.com/rdbtool/rdbtool/internal/codec/resp"
)

// A Recovery is what a Store found at the end of its AOF when it was opened.
type Recovery struct {
	// Cut is the size in bytes of the torn end that was removed.
	Cut int64
	// Mark is the last mark in the last file, or empty; see [Batch.Mark]. A new
	// file starts with the mark that ended the one before, if one did.
	Mark string
	// AfterMark counts the commands after Mark, not counting SELECT, MULTI and EXEC.
	// If it is 0, Mark describes the AOF exactly. Otherwise a crash tore a batch
	// before its mark, or commands were appended without one.
	AfterMark int64
}

// Recovery returns what the Store found when it was opened.
func (s *Store) Recovery() Recovery { return s.recovery }

// resume opens the last file for appending. The previous writer may have been
// killed between any two calls, so whatever it left is synced before it is built on.
func (s *Store) resume() error {
	// Who may not list the parent did not make a directory in it either.
	if err := fsys.SyncDir(s.opts.fs, filepath.Dir(s.dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	entries, err := fsys.Disk{}.ReadDir(s.dir)
	if err != nil {
		return err
	}
	info, err := fsys.Disk{}.Stat(s.path(s.opts.manifestName()))
	if errors.Is(err, fs.ErrNotExist) {
		err = s.startEmpty(entries)
	} else if err == nil {
		s.perm = info.Mode().Perm()
		err = s.reopen()
	}
	if err != nil {
		return err
	}
	if err := publish.Sweep(s.opts.fs, s.dir); err != nil {
		return err
	}
	return s.remove(s.obsolete())
}

// startEmpty accepts what an earlier try may have left, but no data: that would
// be an AOF with another prefix, or one that has lost its manifest.
func (s *Store) startEmpty(entries []fs.DirEntry) error {
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Size() > 0 && !publish.IsTemporary(entry.Name()) && entry.Name() != "lost+found" {
			return &FormatError{File: s.dir, Err: fmt.Errorf("the directory holds %q but no %q", entry.Name(), s.opts.manifestName())}
		}
	}
	return s.rotate()
}

func (s *Store) reopen() error {
	log, err := Open(s.path(s.opts.manifestName()))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	last := &log.Parts[len(log.Parts)-1]
	size := last.Size
	if err := leaveOutTornEnd(log); err != nil {
		return err
	}
	s.recovery.Cut = size - last.Size

	s.manifest.Entries = slices.Clone(log.History)
	for _, part := range log.Parts {
		s.manifest.Entries = append(s.manifest.Entries, part.ManifestEntry)
		if part.Type == Base {
			s.rewriteSize = part.Size
		}
	}
	if last.Type == Base {
		s.sealedSize = log.Size()
		return s.rotate()
	}
	s.sealedSize = log.Size() - last.Size
	if err := s.findMark(last); err != nil {
		return err
	}
	if s.recovery.Cut > 0 {
		if err := s.opts.fs.Truncate(last.Path, last.Size); err != nil {
			return err
		}
	}
	if err := s.appendTo(last.ManifestEntry, last.Size); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	return fsys.SyncDir(s.opts.fs, s.dir)
}

// leaveOutTornEnd reads the whole AOF, and lowers the Size of its last file to
// the end of the last whole command or transaction.
func leaveOutTornEnd(log *Log) error {
	baseRDB, err := log.RDB()
	if err == nil && baseRDB != nil {
		if err = baseRDB.Verify(context.Background()); err != nil {
			err = fault.InFile(log.Parts[0].Path, err)
		}
	}
	if err != nil {
		return err
	}
	last := &log.Parts[len(log.Parts)-1]
	if last.Type == Incremental {
		if last.Size, err = resp.SizeWithoutNULs(last.Open()); err != nil {
			return err
		}
	}
	for commands := log.Commands(); err == nil; {
		_, err = commands.Next()
	}
	if torn, ok := errors.AsType[*TornError](err); ok && last.Type == Incremental {
		last.Size = torn.Offset
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *Store) findMark(part *Part) error {
	r := &s.recovery
	var mark []byte
	for scan := resp.New(part.Open()); ; {
		if err := scan.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if text, ok := bytes.CutPrefix(scan.Raw, []byte(markPrefix)); ok {
			mark, r.AfterMark = append(mark[:0], text...), 0
		} else if len(scan.Args) > 0 && len(mark) > 0 && resp.KindOf(scan.Args[0]) == resp.Plain {
			r.AfterMark++
		}
	}
	r.Mark = string(bytes.TrimRight(mark, "\r\n"))
	if r.AfterMark == 0 {
		s.mark = r.Mark
	}
	return nil
}
