// Package duckdb is the embedded warehouse: a DuckDB file, which needs cgo.
package duckdb

import "github.com/landfall-etl/landfall/targets"

// Backend opens targets of type duckdb.
var Backend = targets.Backend{Type: "duckdb", Trial: true, Open: open}
