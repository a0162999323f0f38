package local_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/landfall-etl/landfall/sources/local"
)

func Example() {
	dir, err := os.MkdirTemp("", "inbox")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	ctx, inbox := context.Background(), local.New(dir)
	content := strings.NewReader("id\n1\n")
	fmt.Println(inbox.Write(ctx, "acme/orders.csv", io.NewSectionReader(content, 0, content.Size()), false))
	for file, err := range inbox.List(ctx) {
		fmt.Println(file.Path, file.Size, err)
	}
	// Output:
	// <nil>
	// acme/orders.csv 5 <nil>
}
