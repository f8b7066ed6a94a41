// Package private gives this module's own packages what rdb and rewrite do not export.
//
// Each interface has the public types as parameters, since their packages import this one. Such a package
// offers an implementation when it is initialised, and a user takes it once, into a variable of its own.
package private

var offered = map[any]any{} // by a nil pointer to the interface

// Offer makes an implementation of T known. Call it from an init function.
func Offer[T any](implementation T) { offered[(*T)(nil)] = implementation }

// Take returns the implementation of T. To name T is to import the package that has offered it.
func Take[T any]() T { return offered[(*T)(nil)].(T) }
