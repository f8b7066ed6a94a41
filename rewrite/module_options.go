package rewrite

import (
	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/internal/keyspace/modulecmd"
	"github.com/rdbtool/rdbtool/rdb"
)

// ModuleOptions are for the commands of the JSON, Bloom and time series modules. A command that they
// leave in doubt goes to [Result.ModuleWork].
type ModuleOptions struct {
	// JSON is the module that wrote the JSON commands. The default is the usual one of the server that
	// wrote the base, and unknown if there is no base.
	JSON JSONModule
	// BF.ADD, TS.ADD and their like can create a key with settings from the module's configuration, which no file holds.
	// Defaults says that those were the standard ones. NoDefaults, which goes first, leaves all such commands in doubt.
	// With neither, they are assumed only where no other setting would keep other items or samples.
	Defaults, NoDefaults bool
}

// JSONModule names a JSON module. In a few cases they give one command different effects.
type JSONModule string

// The JSON modules.
const (
	RedisJSON2 JSONModule = "redisjson-2" // for Redis 6 and 7
	RedisJSON8 JSONModule = "redisjson-8" // for Redis 8
	ValkeyJSON JSONModule = "valkey-json"
)

// These keep the name of an internal package out of the documentation.
const whichJSON, settingsUnknown = modulecmd.ErrWhichJSON, modulecmd.ErrSettings

// ErrWhichJSONModule is the cause of a [ModuleError] that [ModuleOptions.JSON] can remove.
var ErrWhichJSONModule error = whichJSON

// ErrModuleSettings is the cause of a [ModuleError] that [ModuleOptions.Defaults] can remove.
var ErrModuleSettings error = settingsUnknown

// server adds what the header of the base shows, which may be nil.
func (o ModuleOptions) server(base *rdb.Header) modulecmd.Server {
	server := modulecmd.Server{Defaults: o.Defaults, NoDefaults: o.NoDefaults}
	switch {
	case base == nil || base.Release == "" && base.Fork != rdb.Valkey:
	case base.Fork == rdb.Valkey:
		server.JSON, server.IsValkey = modulecmd.ValkeyJSON, true
	case release.Of(base.Target()).Has(release.EmptiedJSONIsDeleted):
		server.JSON = modulecmd.RedisJSON8
	default:
		server.JSON, server.IsBeforeRedis8 = modulecmd.RedisJSON2, true
	}
	if o.JSON == RedisJSON2 || o.JSON == RedisJSON8 || o.JSON == ValkeyJSON {
		server.JSON = modulecmd.JSONModule(o.JSON)
	}
	return server
}
