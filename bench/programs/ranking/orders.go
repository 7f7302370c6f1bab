// Encodes and decodes JSON, sorts, and leaves garbage to collect.
package main

import (
	"encoding/json"
	"fmt"
	"sort"
	"strconv"
)

type order struct {
	Name  string
	Items []int
}

//go:noinline
func hot_spot(value uint32) uint32 {
	for i := 0; i < 600; i++ {
		value = value*31 + value>>7
	}
	return value
}

func main() {
	totals := map[string]int{}
	sum := uint32(1)
	for round := 0; round < 300; round++ {
		orders := make([]order, 1000)
		for i := range orders {
			orders[i] = order{"user" + strconv.Itoa((i*7919+round)%3001), []int{i, i % 7}}
		}
		text, _ := json.Marshal(orders)
		json.Unmarshal(text, &orders)
		sort.Slice(orders, func(a, b int) bool { return orders[a].Name < orders[b].Name })
		for _, order := range orders {
			totals[order.Name] += order.Items[1]
			sum = hot_spot(sum + 1)
		}
	}
	fmt.Println(sum, len(totals))
}
