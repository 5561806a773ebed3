package beside_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"k8s.io/client-go/rest"

	"github.com/nodepack/nodepack/integrations/beside"
)

// In a pod of the cluster, this logs what nodepack would save. Without Active, it writes only its lease.
func ExampleRun() {
	kube, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	err = beside.Run(context.Background(), beside.Config{
		Kube: kube, Namespace: "nodepack", CatalogFile: "catalog.json", LogHandler: slog.NewJSONHandler(os.Stderr, nil),
	})
	if err != nil {
		log.Fatal(err)
	}
}
