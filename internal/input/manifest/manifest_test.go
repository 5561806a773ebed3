package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

const podSpec = `containers: [{name: app, resources: {requests: {cpu: 100m}}}]`

// doc returns a YAML document. The metadata and the fields are in flow style, without their braces.
func doc(apiVersion, kind, metadata, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n", apiVersion, kind, metadata, fields)
}

// workload returns an object whose spec has the given fields and a template.
func workload(apiVersion, kind, metadata, fields string) string {
	return doc(apiVersion, kind, metadata, "spec: {template: {metadata: {labels: {app: a}}, spec: {"+podSpec+"}}, "+fields+"}")
}

func deployment(name string, replicas int) string {
	return workload("apps/v1", "Deployment", "name: "+name, fmt.Sprint("replicas: ", replicas))
}

func pod(metadata, spec string) string {
	return doc("v1", "Pod", metadata, "spec: {"+podSpec+", "+spec+"}")
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("ownerReferences: [{kind: %s, name: %s, controller: true}]", kind, name)
}

func node(name string) string {
	return doc("v1", "Node", fmt.Sprintf("name: %s, labels: {kubernetes.io/hostname: %[1]s}", name), "status: {capacity: {cpu: 4, memory: 8Gi, pods: 10}}")
}

func tryRead(options Options, docs ...string) (*Cluster, error) {
	options.Stdin = strings.NewReader(strings.Join(docs, ""))
	return Read([]string{"-"}, options)
}

func readWith(t *testing.T, options Options, docs ...string) *Cluster {
	t.Helper()
	c, err := tryRead(options, docs...)
	require.NoError(t, err)
	return c
}

func read(t *testing.T, docs ...string) *Cluster {
	t.Helper()
	return readWith(t, Options{}, docs...)
}

func podNames(c *Cluster) (names []string) {
	for _, pod := range c.Request.Pods {
		names = append(names, pod.Name)
	}
	return names
}

func pending(c *Cluster) (pods []*corev1.Pod) {
	for _, pod := range c.Request.Pods {
		if pod.Spec.NodeName == "" {
			pods = append(pods, pod)
		}
	}
	return pods
}

// warned returns each warning's examples by its event.
func warned(c *Cluster) map[string][]string {
	events := map[string][]string{}
	for _, w := range c.Warnings {
		events[w.Event] = w.Examples
	}
	return events
}
