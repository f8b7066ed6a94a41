package backup

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdbtool/rdbtool/internal/base/display"
	"github.com/rdbtool/rdbtool/internal/base/fault"
	"github.com/rdbtool/rdbtool/internal/codec/module"
	"github.com/rdbtool/rdbtool/rdb"
)

// ErrModuleData is the cause of a refusal to scan a server whose modules keep data outside the values of keys.
var ErrModuleData = errors.New("SCAN and DUMP cannot get")

// knownModules keep nothing outside their values, or only what is looked for here.
var knownModules = []string{"vectorset", "lua", "ldap", "ReJSON", "json", "bf", "timeseries", "search", "searchlight"}

// checkModules looks for module aux data, which only an RDB from the server itself has.
func (s *scanner) checkModules() error {
	// Hosted servers have search indexes without listing a module.
	indexes, err := s.link.Ask("FT._LIST")
	switch {
	case err != nil:
	case len(indexes.Items) > 0:
		err = s.lose(fmt.Sprintf("the definitions of search indexes (%s, such as %.200q)", display.Number(int64(len(indexes.Items))), indexes.Items[0].Text))
	case indexes.Failed() && (s.hasModule("search") || s.hasModule("searchlight")):
		err = s.lose(fmt.Sprintf("any search indexes (FT._LIST gives %.200q)", indexes.Failure))
	}
	for _, name := range s.info.Modules() {
		if err == nil && !slices.Contains(knownModules, name) {
			err = s.lose(fmt.Sprintf("any aux data of the module %.200q", name))
		}
	}
	return err
}

func (s *scanner) hasModule(name string) bool { return slices.Contains(s.info.Modules(), name) }

// checkModuleValue looks for a type of which DUMP gives less than an RDB has.
func (s *scanner) checkModuleValue(v *rdb.Value) error {
	if v.Type() != rdb.TypeModule {
		return nil
	}
	name, _, err := v.Module()
	if lacks := module.Named(name).NotInDump; lacks != "" {
		return s.lose("any " + lacks)
	}
	return err
}

func (s *scanner) lose(what string) error {
	if !s.AllowLoss {
		return fault.Dataf("%w %s", ErrModuleData, what)
	}
	if !slices.Contains(s.ModuleData, what) {
		s.ModuleData = append(s.ModuleData, what)
	}
	return nil
}
