package prices

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/input/manifest"
)

func (im *Importer) readNodes(data []byte) error {
	cluster, err := manifest.Read([]string{"-"}, manifest.Options{Stdin: bytes.NewReader(data)})
	if err != nil {
		return errors.New(strings.Replace(err.Error(), "standard input:", "line ", 1))
	}
	if len(cluster.Nodes) == 0 {
		return errors.New("has no Node objects")
	}
	for _, node := range cluster.Nodes {
		if err := im.addNode(node); err != nil {
			return err
		}
	}
	return nil
}

// addNode keeps, for each type, what holds for all its nodes. Prices come later, from other files.
func (im *Importer) addNode(node *corev1.Node) error {
	t, err := instancetype.FromNode(node, 0)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return !isCloudsTaint(taint) }) {
		im.notes.add("a catalog holds no taints but its cloud's own, so put those of these types' nodes in a NodePool", t.Name)
	}
	offering := &t.Offerings[0]
	offering.CapacityType = cmp.Or(offering.CapacityType, instancetype.OnDemand)
	im.nodeRegions[offering.Labels[corev1.LabelTopologyRegion]] = true
	for key, value := range offering.Labels {
		if offering.Zone != "" && (strings.HasSuffix(key, "/zone") || strings.HasSuffix(key, "/zone-id")) {
			im.zoneLabels[offering.Zone] = lo.Assign(im.zoneLabels[offering.Zone], map[string]string{key: value})
		}
	}
	if held := im.nodes[t.Name]; held != nil {
		t = instancetype.Merge(*held, t)
	}
	slices.SortFunc(t.Offerings, func(a, b instancetype.Offering) int {
		return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.CapacityType, b.CapacityType))
	})
	im.nodes[t.Name] = &t
	return nil
}
