package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// addCommands adds the commands in the groups of the help.
func (a *app) addCommands(root *cobra.Command) {
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	add("Get lost data back:", a.aofCommand(), a.salvageCommand())
	add("Look at data:", a.inspectCommand(), a.browseCommand(), a.grepCommand(), a.dumpCommand(), a.getCommand())
	add("Check and compare:", a.checkCommand(), a.diffCommand(), a.digestCommand())
	add("Write it in another form:", a.convertCommand(), a.splitCommand())
	add("Copy from and to running servers:", a.backupCommand(), a.restoreCommand(), a.syncCommand())
	root.AddCommand(manCommand())
}

// withSuggestions adds to an unknown command those that may have been meant, also from below another.
func withSuggestions(root *cobra.Command, word string, err error) error {
	meant := root.SuggestionsFor(word)
	for _, parent := range root.Commands() {
		for _, cmd := range parent.Commands() {
			if strings.EqualFold(cmd.Name(), word) || slices.Contains(cmd.SuggestFor, word) {
				meant = []string{parent.Name() + " " + cmd.Name()}
			}
		}
	}
	if meant != nil {
		err = fmt.Errorf("%w; did you mean %s?", err, strings.Join(meant, " or "))
	}
	return usageError{err}
}
