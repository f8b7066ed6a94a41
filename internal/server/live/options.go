package live

import (
	"os"
	"strings"
)

// Options say how to reach the servers of a URL. The zero value suits most.
type Options struct {
	TLS TLSOptions
	// Addresses gives the reachable address for one that a cluster or a Sentinel announces.
	Addresses AddressMap
	// Renames gives the standard name for each new name that rename-command has made.
	Renames map[string]string
	// Side is "source" or "target" where a command has two servers, each with options of its
	// own. It is in the flags that errors name, and in the name of a variable for the password.
	Side string
	// Shared is set where the options serve several URLs, of which not all need use TLS.
	Shared bool
}

// FlagName returns the name of a connection flag for this side, such as "source-cacert".
func (o Options) FlagName(name string) string {
	if o.Side == "" {
		return name
	}
	return o.Side + "-" + name
}

func (o Options) flag(name string) string { return "--" + o.FlagName(name) }

// ownPasswordVariable is the variable that holds this side's password alone.
func (o Options) ownPasswordVariable() string {
	if o.Side == "" {
		return passwordVariable
	}
	return "RDBTOOL_" + strings.ToUpper(o.Side) + "_AUTH"
}

// password prefers the side's own variable, even if it is empty: that side then has no password.
func (o Options) password() string {
	if own, isSet := os.LookupEnv(o.ownPasswordVariable()); isSet {
		return own
	}
	return os.Getenv(passwordVariable)
}
