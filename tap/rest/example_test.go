package rest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/landfall-etl/landfall/tap"
	"github.com/landfall-etl/landfall/tap/rest"
)

func ExampleEndpoint() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{"": `{"items": [{"id": 1}], "next": "b"}`, "b": `{"items": [{"id": 2}]}`}[r.FormValue("after")])
	}))
	defer api.Close()

	orders := rest.Endpoint[string]{
		Client:  &rest.Client{BaseURL: api.URL, Auth: rest.Bearer("token")},
		Records: "items",
		Request: func(_ *tap.Run, cursor string) (rest.Request, error) {
			return rest.Request{URL: "/orders", Params: url.Values{"after": {cursor}}}, nil
		},
		Next: func(response *rest.Response, _ string) (string, error) { return response.Get("next").Text(), nil },
	}
	// orders.Read is what a tap.Stream takes as its Read.
	for page, err := range orders.Read(context.Background(), &tap.Run{}) {
		fmt.Println(page.Records, err)
	}
	// Output:
	// [{"id": 1}] <nil>
	// [{"id": 2}] <nil>
}
