package testserver

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	shownDifferences = 8
	shownCharacters  = 3000 // of each difference
)

// Distances names a sorted set of stored distances. Their last bits depend on the
// server's C library, so Diff allows for that in this key alone.
const Distances = "geo:distances"

func sameDistance(a, b Member) bool {
	return a.Name == b.Name && math.Abs(float64(a.Score-b.Score)) <= 1e-15*float64(a.Score)
}

// Diff describes how got differs from want, or returns "" if they are equal.
// It compares bookkeeping too, and ignores only encodings and the order of keys.
func Diff(want, got *State) string {
	type place struct {
		db   int
		name Text
	}
	var differences []string
	report := func(key Key, what string) {
		differences = append(differences, fmt.Sprintf("db %d, %s %.80q: %.*s", key.DB, key.Type, key.Name, shownCharacters, what))
	}
	unmatched := make(map[place]Key, len(got.Keys))
	for _, key := range got.Keys {
		if _, twice := unmatched[place{key.DB, key.Name}]; twice {
			report(key, "present twice")
		}
		unmatched[place{key.DB, key.Name}] = key
	}
	for _, key := range want.Keys {
		other, ok := unmatched[place{key.DB, key.Name}]
		delete(unmatched, place{key.DB, key.Name})
		other.Encoding = key.Encoding
		if key.Name == Distances && slices.EqualFunc(key.ZSet, other.ZSet, sameDistance) {
			other.ZSet = key.ZSet
		}
		if !ok {
			report(key, "missing")
		} else if diff := valueDiff(key, other); diff != "" {
			report(key, diff)
		}
	}
	for _, key := range got.Keys {
		if _, ok := unmatched[place{key.DB, key.Name}]; ok {
			report(key, "unexpected")
		}
	}
	if diff := valueDiff(want.Functions, got.Functions); diff != "" {
		differences = append(differences, "functions: "+diff)
	}
	if more := len(differences) - shownDifferences; more > 0 {
		differences = append(differences[:shownDifferences], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(differences, "\n")
}

func valueDiff[T Key | []Text](want, got T) string {
	if reflect.DeepEqual(want, got) {
		return "" // far quicker than cmp on large values
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return "(-want +got)\n" + diff
	}
	return ""
}
