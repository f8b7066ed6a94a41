package modulecmd

import (
	"errors"
	"slices"

	"github.com/rdbtool/rdbtool/internal/codec/jsondoc"
)

func isNull(n *jsondoc.Node) bool { return n.Kind == jsondoc.Null }

// removesMembers reports whether a merge patch has a member that is null.
func removesMembers(patch *jsondoc.Node) bool {
	return patch.Kind == jsondoc.Object && (slices.ContainsFunc(patch.Items, isNull) || slices.ContainsFunc(patch.Items, removesMembers))
}

// jsonMerge is known only as RedisJSON has it.
func jsonMerge(c *Call) error {
	a, key := c.arguments(), c.Args[1]
	pathText, text := a.next(), a.next()
	path, err := jsondoc.ParsePath(string(pathText))
	if err != nil || a.end() != nil {
		return orArguments(err)
	}
	patch, err := c.parse(text)
	switch {
	case err != nil:
		return err
	case c.JSON == ValkeyJSON || isNull(patch):
		return errJSONCase
	case c.JSON == "" && removesMembers(patch):
		return ErrWhichJSON
	}
	p, err := c.locate(key, path)
	if (errors.Is(err, errMissing) || err == nil && len(p.matches) == 0) && !removesMembers(patch) {
		return jsonSet(c)
	} else if err != nil {
		return err
	} else if len(p.matches) == 0 {
		return errJSONCase
	}
	if err := c.checkReplacing(p, patch); err != nil {
		return err
	}
	c.Changed(key)
	for _, m := range p.matches {
		merge(m.Node, patch)
	}
	return nil
}

// merge applies a patch of RFC 7396.
func merge(target, patch *jsondoc.Node) {
	if patch.Kind != jsondoc.Object {
		target.Replace(patch.Clone())
		return
	} else if target.Kind != jsondoc.Object {
		target.Replace(&jsondoc.Node{Kind: jsondoc.Object})
	}
	for _, change := range patch.Items {
		switch member := target.Member(change.Name); {
		case isNull(change) && member != nil:
			target.RemoveMember(member, false)
		case isNull(change):
		case member == nil:
			member = &jsondoc.Node{}
			target.AddMember(change.Name, member)
			fallthrough
		default:
			merge(member, change)
		}
	}
}
