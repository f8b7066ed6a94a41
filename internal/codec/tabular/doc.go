// Package tabular writes entries as tables, a row for each: CSV for
// spreadsheets and Parquet for query engines. A collection's cell holds the
// JSON that package jsonl gives it. docs/formats.md describes the columns.
package tabular
