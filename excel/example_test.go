package excel_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/landfall-etl/landfall/excel"
	"github.com/landfall-etl/landfall/record"
)

func Example() {
	content := strings.NewReader("<table><tr><th>id<th>city<tr><td>1<td>Paris</table>")
	book, err := excel.Open(io.NewSectionReader(content, 0, content.Size()), excel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer book.Close()

	for _, sheet := range book.Sheets() {
		err := sheet.Scan(context.Background(), func(rows []record.Row) (finish func() error, err error) {
			for _, row := range rows {
				fmt.Println(sheet.Name(), excel.CellName(1, row.Number), row.Cells[1].Text)
			}
			return nil, nil
		})
		if err != nil {
			log.Print(err)
		}
	}
	// Output:
	// Table1 B1 city
	// Table1 B2 Paris
}
