package singer_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/landfall-etl/landfall/record"
	"github.com/landfall-etl/landfall/tap"
	"github.com/landfall-etl/landfall/tap/singer"
)

const sample = `{"type": "SCHEMA", "stream": "users", "key_properties": ["id"], "schema": {"properties": {"id": {"type": "integer"}}}}
{"type": "RECORD", "stream": "users", "record": {"id": 1}}
{"type": "STATE", "value": {"users": 1}}
`

func ExampleTarget() {
	// tap.Warehouse{Target: target} would store the rows.
	out := &tap.Preview{Rows: func(table string, _ tap.Kind, batch *record.Batch) error {
		fmt.Println(table, batch.Len())
		return nil
	}}
	target := singer.Target{Name: "crm", States: os.Stdout}
	if err := target.Load(context.Background(), strings.NewReader(sample), out, tap.Options{}); err != nil {
		fmt.Println(err)
	}
	// Output:
	// users 1
	// {"users":1}
}

func FuzzTarget(f *testing.F) {
	f.Add(sample)
	f.Add(sample + `{"type":"ACTIVATE_VERSION","stream":"users","version":1}` + "\r\n\n" + `{"type":"record","stream":"users","version":2,"record":{"id":"2"}}`)
	f.Fuzz(func(t *testing.T, messages string) {
		target := singer.Target{States: io.Discard}
		if err := target.Load(t.Context(), strings.NewReader(messages), &tap.Preview{}, tap.Options{}); err != nil && strings.Contains(err.Error(), "panic: ") {
			t.Fatal(err)
		}
	})
}
