package ingest_test

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/landfall-etl/landfall/ingest"
	"github.com/landfall-etl/landfall/ingest/extract"
)

func ExampleUnpack() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	file, _ := os.Create(filepath.Join(dir, "drop.zip"))
	archive := zip.NewWriter(file)
	member, _ := archive.Create("march/orders.csv")
	fmt.Fprintln(member, "id,amount")
	archive.Close()
	file.Close()

	err := ingest.Unpack(context.Background(), file.Name(), func(member extract.File) error {
		content, err := member.Content.Open()
		if err != nil {
			return err
		}
		defer content.Close()
		fmt.Print(member.Path, ": ")
		_, err = io.Copy(os.Stdout, content)
		return err
	})
	fmt.Println(err)
	// Output:
	// drop.zip!/march/orders.csv: id,amount
	// <nil>
}
