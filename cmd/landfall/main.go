// Landfall loads the files that partners drop, and REST APIs, into a warehouse.
package main

import "github.com/landfall-etl/landfall/cmd"

func main() { cmd.Main(cmd.Extensions{}) }
