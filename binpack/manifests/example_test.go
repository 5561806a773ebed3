package manifests_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/binpack/manifests"
)

func ExampleRead() {
	cluster, err := manifests.Read([]string{"../../examples/shop"}, manifests.Options{})
	if err != nil {
		log.Fatal(err)
	}
	packer, err := binpack.New(cluster.Catalog, binpack.WithPools(cluster.Pools...))
	if err != nil {
		log.Fatal(err)
	}
	plan, err := packer.Pack(context.Background(), cluster.Request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(plan.Order) == len(cluster.Request.Pods), len(cluster.Warnings))
	// Output: true 0
}

// A caller that shows a figure should show the warnings that could change it.
func ExampleRead_warnings() {
	const rendered = `
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: orders}
spec:
  instances: 3
  resources: {requests: {cpu: 2, memory: 4Gi}}
---
apiVersion: example.com/v1
kind: Farm
metadata: {name: hens}
`
	cluster, err := manifests.Read([]string{"-"}, manifests.Options{Stdin: strings.NewReader(rendered)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(cluster.Request.Pods), "pods")
	for _, warning := range cluster.Warnings {
		fmt.Println(warning.Event, warning.ChangesFigures)
	}
	// Output:
	// 3 pods
	// unknownKind true
}
