package private

// Dumps measures DUMP payloads.
type Dumps[Entry any] interface {
	// DumpSize returns the length of the payload that rdb.WriteDump writes for e.
	DumpSize(e *Entry) int64
}

// Logs makes an AOF of files that are not on a disk.
type Logs[Log, Part any] interface {
	// NewMultiPart is aof.NewLog for the files of a manifest, in the order of loading.
	// The path of the manifest is used in errors and gives the prefix.
	NewMultiPart(manifestPath string, parts []Part) (*Log, error)
}
