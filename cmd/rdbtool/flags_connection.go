package main

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdbtool/rdbtool/internal/base/fsys"
	"github.com/rdbtool/rdbtool/internal/server/live"
)

// urlHelp ends the description of every command that takes a URL.
const urlHelp = `URL is redis://[user:password@]host[:port], rediss:// for TLS, unix:///path, or
redis+sentinel://host:port/name. The password may also come from REDISCLI_AUTH,
where other users of the machine cannot see it. A cluster is detected.`

// connectionFlags are those of every command that takes a URL.
type connectionFlags struct{ options live.Options }

// addConnectionFlags adds the flags of a server. The side is for one of two: "source" gives --source-cacert and so on.
func addConnectionFlags(cmd *cobra.Command, side string) *connectionFlags {
	f := addNetworkFlags(cmd.Flags(), side)
	f.options.Renames = renameFlag(cmd.Flags(), f.options.FlagName("rename-command"))
	return f
}

// addNetworkFlags adds the connection flags that mean nothing for a file.
func addNetworkFlags(flags *pflag.FlagSet, side string) *connectionFlags {
	f := &connectionFlags{live.Options{Side: side, Addresses: live.AddressMap{}}}
	tls, name, server := &f.options.TLS, f.options.FlagName, "the "+cmp.Or(side, "server")
	flags.StringVar(&tls.CACert, name("cacert"), "", "verify "+server+" against this PEM `FILE`: authorities, or its own certificate (default: the system's)")
	flags.StringVar(&tls.Cert, name("cert"), "", "show "+server+" the client certificate in this PEM `FILE`")
	parsedFlag(flags, &tls.Key, name("key"), "the PEM `FILE` with the key of --"+name("cert"), parseKeyFile)
	flags.StringVar(&tls.SNI, name("sni"), "", "ask "+server+" for the certificate of this `NAME`, and accept it")
	flags.BoolVar(&tls.Insecure, name("insecure"), false, "do not verify the certificate of "+server)
	flags.Func(name("map-address"), "reach a node of a cluster or Sentinel elsewhere: `ANNOUNCED=REACHABLE` (repeatable)", f.options.Addresses.Add)
	return f
}

// parseKeyFile catches the name of a key, which is what --key takes in aof log.
func parseKeyFile(path string) (string, error) {
	if _, err := (fsys.Disk{}).Stat(path); path != "" && errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("there is no such file, and this flag takes the private key of a TLS certificate; to choose keys, give --match to a command that reads a SOURCE")
	}
	return path, nil
}

// renames gives the standard name of a command by its new name.
type renames map[string]string

func (r renames) String() string { return "" }
func (r renames) Type() string   { return "NEW=OLD" }

func (r renames) Set(text string) error {
	i := strings.LastIndexByte(text, '=')
	if i <= 0 || i == len(text)-1 {
		return errors.New("give the new name, =, and the standard name, such as WIPE=FLUSHALL")
	}
	r[text[:i]] = text[i+1:]
	return nil
}

// renameFlag adds the flag unless it is there: an AOF and a live server share it.
func renameFlag(flags *pflag.FlagSet, name string) renames {
	if flags.Lookup(name) == nil {
		flags.Var(renames{}, name, "the server had renamed a command: `NEW=OLD` (repeatable)")
	}
	return flags.Lookup(name).Value.(renames)
}

// endpoint reads a URL. It does not connect.
func (f *connectionFlags) endpoint(url string) (*live.Endpoint, error) {
	endpoint, err := live.ParseURL(url, f.options)
	if err != nil {
		return nil, usageError{err}
	}
	return endpoint, nil
}
