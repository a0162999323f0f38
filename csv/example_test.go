package csv_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/landfall-etl/landfall/csv"
	"github.com/landfall-etl/landfall/record"
)

func ExampleSheet() {
	open := func() (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("id;item\n1;\"nuts;\nbolts\"\n2;12\" pipe\n")), nil
	}
	sheet := csv.NewSheet(open, csv.Dialect{Separator: ";"})
	err := sheet.Scan(context.Background(), func(rows []record.Row) (func() error, error) {
		for _, row := range rows {
			fmt.Printf("line %d: %q\n", row.Number, row.Cells[1].Text)
		}
		return nil, nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// line 1: "item"
	// line 2: "nuts;\nbolts"
	// line 4: "12\" pipe"
}

func ExampleWriter() {
	w, err := csv.NewWriter(os.Stdout, csv.Dialect{Separator: ";"})
	if err != nil {
		log.Fatal(err)
	}
	if err := w.Write([]string{"1,5", "nuts; bolts", `12" pipe`}); err != nil {
		log.Fatal(err)
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: 1,5;"nuts; bolts";"12"" pipe"
}
