package diff

import "github.com/rdbtool/rdbtool/rdb"

// hashPart gives what a part adds to the hash of its key.
func hashPart(part Part, name, content []byte) uint64 {
	return fold(hashName(uint64(part), name), hashContent(content))
}

// Fingerprint hashes the parts of a key for which counts is true. Within one process, it is the
// same for two keys that have the same data in those parts, whatever their encoding.
func Fingerprint(e *rdb.Entry, counts func(Part) bool) (sum uint64, err error) {
	s := splitter{forHash: true, yield: func(part Part, name, content []byte) {
		if counts(part) {
			sum += hashPart(part, name, content)
		}
	}}
	err = s.split(e)
	return sum, err
}
