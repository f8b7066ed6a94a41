package main

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/split"
	"github.com/rdbtool/rdbtool/internal/dataset/split/twemproxy"
)

func readPool(path, name string) (*split.Layout, error) {
	file, err := fsys.Disk{}.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	var layout *split.Layout
	pool, err := twemproxy.Parse(file, name)
	if err == nil {
		layout, err = split.OfPool(pool)
	}
	if errors.Is(err, twemproxy.ErrWhichPool) {
		return nil, usagef("--twemproxy %q: with --pool, %w", path, err)
	} else if err != nil {
		return nil, usagef("--twemproxy %q: %w", path, err)
	}
	return layout, nil
}
