package tap_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/landfall-etl/landfall/record"
	"github.com/landfall-etl/landfall/tap"
)

func Example() {
	type ticket struct {
		ID    int     `json:"id"`
		Price float64 `json:"price"`
	}
	tickets := func(yield func(ticket, error) bool) {
		_ = yield(ticket{1, 20}, nil) && yield(ticket{2, 12.5}, nil)
	}
	desk := &tap.Tap{Name: "desk", Streams: []*tap.Stream{{
		Settings: tap.Settings{Name: "tickets", PrimaryKey: []string{"id"}, ReplicationKey: "id"},
		Read:     func(context.Context, *tap.Run) iter.Seq2[tap.Page, error] { return tap.Pages(tickets) },
	}}}

	// tap.Warehouse{Target: target} would load them.
	preview := &tap.Preview{
		Rows: func(table string, _ tap.Kind, batch *record.Batch) error {
			fmt.Println(table, batch.Len(), batch.Schema[0].Type, batch.Schema[1].Type)
			return nil
		},
		State: func(_ string, state json.RawMessage) error {
			fmt.Println(string(state))
			return nil
		},
	}
	if err := desk.Sync(context.Background(), preview, tap.Options{DryRun: true}); err != nil {
		fmt.Println(err)
	}
	// Output:
	// tickets 2 INTEGER NUMERIC
	// {"version":1,"bookmarks":{"tickets":{"replication_key":"id","replication_key_value":2}}}
}
