package main

import (
	"github.com/spf13/cobra"

	"github.com/rdbtool/rdbtool/internal/server/live"
)

// urlHelp ends the description of every command that takes a URL.
const urlHelp = `URL is redis://[user:password@]host[:port], rediss:// for TLS, unix:///path, or
redis+sentinel://host:port/name. The password may also come from REDISCLI_AUTH,
where other users of the machine cannot see it. A cluster is detected.`

// connectionFlags are those of every command that takes a URL.
type connectionFlags struct{ files live.TLSFiles }

func addConnectionFlags(cmd *cobra.Command) *connectionFlags {
	f := new(connectionFlags)
	cmd.Flags().StringVar(&f.files.CACert, "cacert", "", "verify the server against the authorities in this PEM `FILE` (default: the system's)")
	cmd.Flags().StringVar(&f.files.Cert, "cert", "", "show the client certificate in this PEM `FILE`")
	cmd.Flags().StringVar(&f.files.Key, "key", "", "the PEM `FILE` with the key of --cert")
	return f
}

// endpoint reads a URL. It does not connect.
func (f *connectionFlags) endpoint(url string) (*live.Endpoint, error) {
	endpoint, err := live.ParseURL(url, f.files)
	if err != nil {
		return nil, usageError{err}
	}
	return endpoint, nil
}
