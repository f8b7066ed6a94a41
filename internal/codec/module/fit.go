package module

import (
	"errors"

	"github.com/rdbtool/rdbtool/internal/base/release"
	"github.com/rdbtool/rdbtool/rdb"
)

// Fit puts the value of a key in a version that the target's module loads, if it is in none. So far only JSON needs that.
func Fit(v *rdb.Value, target rdb.Target) error {
	t, version := lookUp(v)
	if t.Name != jsonName || loadsJSON(target, version) {
		return nil
	}
	content, err := Decode(v)
	if errors.Is(err, ErrOpaque) {
		return &rdb.UnsupportedError{What: "a JSON value that it does not load and rdbtool cannot convert", By: target.String()}
	} else if err != nil {
		return err
	}
	*v, err = content.(*Document).Encode()
	return err
}

func loadsJSON(target rdb.Target, version int) bool {
	switch version {
	case jsonAsCBOR:
		return release.Of(target).Has(release.JSONAsCBOR)
	case jsonAsPreview:
		return target.Fork() == rdb.Redis
	}
	return true
}
