// Package jsonl writes entries as JSON lines and reads them back, with nothing
// lost. docs/formats.md describes the format.
package jsonl

// The types of the lines that have no key.
const (
	typeFunction  = "function"
	typeModuleAux = "module_aux"
)

// Base64Prefix starts a string that stands for the bytes after it, in standard base64.
const Base64Prefix = "base64:"
