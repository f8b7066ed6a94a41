package main

import (
	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/dataset/keylist"
	"github.com/rdbtool/rdbtool/internal/dataset/source"
)

func (f *readFlags) addKeysFrom(cmd *cobra.Command) {
	lists := new(keylist.Lists)
	cmd.Flags().Func("keys-from", "only the keys that `FILE` names, one a line; - is standard input (repeatable)", func(path string) error {
		err := f.app.readKeyList(lists, path)
		f.selection.List = lists.Names
		return err
	})
	cmd.PostRun = func(*cobra.Command, []string) {
		if unmet := lists.Unmet(); unmet != "" {
			f.app.say(unmet)
		}
	}
}

func (a *app) readKeyList(lists *keylist.Lists, path string) error {
	if path == source.Stdin {
		stdin := a.stdin
		a.stdin = takenStdin{}
		return lists.Read(stdin)
	}
	file, err := fsys.Disk{}.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	return lists.Read(file)
}

// takenStdin stands for a standard input that has been read to its end.
type takenStdin struct{}

func (takenStdin) Read([]byte) (int, error) {
	return 0, usagef("standard input can be given only once")
}
