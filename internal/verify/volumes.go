package verify

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var volumeZoneKeys = []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
}

func checkDisks(p *pod, n *node, others []*pod, report reporter) {
	for _, d := range p.disks {
		if !d.reaches(n) {
			report(RuleVolumes, "pod %q is on node %q, which claim %q cannot reach", p.name, n.Name, d.claim)
		}
		if d.inline == nil {
			continue
		}
		if i := slices.IndexFunc(others, func(other *pod) bool { return slices.ContainsFunc(other.disks, d.clashes) }); i >= 0 {
			report(RuleVolumes, "pods %q and %q name the same disk on node %q", p.name, others[i].name, n.Name)
		}
	}
}

func (d disk) reaches(n *node) bool {
	switch {
	case d.volume != nil:
		return d.selects(n.Labels) && volumeSharesZone(d.volume, n.Labels)
	case d.selectedNode != "" && d.selectedNode != n.Name:
		return false
	case d.class != nil && len(d.class.AllowedTopologies) > 0:
		return slices.ContainsFunc(d.class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
			for _, test := range term.MatchLabelExpressions {
				if value, ok := n.Labels[test.Key]; !ok || !slices.Contains(test.Values, value) {
					return false
				}
			}
			return len(term.MatchLabelExpressions) > 0
		})
	default:
		return true
	}
}

// selects shows the volume a node with no name, as the scheduler does.
func (d disk) selects(labels map[string]string) bool {
	if d.affinity == nil {
		return true
	}
	match, _ := d.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	return match
}

func volumeSharesZone(volume *corev1.PersistentVolume, labels map[string]string) bool {
	if !slices.ContainsFunc(volumeZoneKeys, func(key string) bool { _, ok := labels[key]; return ok }) {
		return true
	}
	for _, key := range volumeZoneKeys {
		zones, restricted := volume.Labels[key]
		value, ok := labels[key]
		if !ok {
			value, ok = labels[stableKey(key)]
		}
		if restricted && (!ok || !slices.Contains(strings.Split(zones, "__"), value)) {
			return false
		}
	}
	return true
}

func (d disk) clashes(other disk) bool {
	switch a, b := d.inline, other.inline; {
	case a == nil || b == nil:
		return false
	case a.AWSElasticBlockStore != nil && b.AWSElasticBlockStore != nil:
		return a.AWSElasticBlockStore.VolumeID == b.AWSElasticBlockStore.VolumeID
	case a.GCEPersistentDisk != nil && b.GCEPersistentDisk != nil:
		return a.GCEPersistentDisk.PDName == b.GCEPersistentDisk.PDName && (!a.GCEPersistentDisk.ReadOnly || !b.GCEPersistentDisk.ReadOnly)
	case a.ISCSI != nil && b.ISCSI != nil:
		return a.ISCSI.IQN == b.ISCSI.IQN && (!a.ISCSI.ReadOnly || !b.ISCSI.ReadOnly)
	case a.RBD != nil && b.RBD != nil:
		sharedMonitor := slices.ContainsFunc(a.RBD.CephMonitors, func(m string) bool { return slices.Contains(b.RBD.CephMonitors, m) })
		return sharedMonitor && a.RBD.RBDPool == b.RBD.RBDPool && a.RBD.RBDImage == b.RBD.RBDImage && (!a.RBD.ReadOnly || !b.RBD.ReadOnly)
	default:
		return false
	}
}

// checkAttachLimits looks only at drivers for which the placed pods bring a volume that is not attached yet.
func checkAttachLimits(n *node, report reporter) {
	if len(n.volumeLimits) == 0 {
		return
	}
	attached, count, grown := map[attachment]bool{}, map[string]int32{}, map[string]bool{}
	for i, p := range slices.Concat(n.residents, n.placed) {
		for _, d := range p.disks {
			if !attached[d.attachment] {
				attached[d.attachment] = true
				count[d.driver]++
				grown[d.driver] = i >= len(n.residents)
			}
		}
	}
	for _, driver := range slices.Sorted(maps.Keys(grown)) {
		if limit, limited := n.volumeLimits[driver]; limited && grown[driver] && count[driver] > limit {
			report(RuleVolumes, "node %q can attach %d volumes of %q, and its pods need %d", n.Name, limit, driver, count[driver])
		}
	}
}

// checkSharedClaims applies the rules on who may share a claim, which reach across nodes.
func checkSharedClaims(nodes []*node, report reporter) {
	type use struct {
		pod  *pod
		node *node
	}
	users := map[string][]use{}
	for _, n := range nodes {
		for _, p := range n.residents {
			for _, d := range p.disks {
				if p.role == bound {
					users[d.claim] = append(users[d.claim], use{p, n})
				}
			}
		}
	}
	for _, n := range nodes {
		for _, p := range n.placed {
			for _, d := range p.disks {
				switch before := users[d.claim]; {
				case len(before) == 0:
					users[d.claim] = []use{{p, n}}
				case d.onePod && before[0].pod != p:
					report(RuleVolumes, "pods %q and %q share claim %q, which is for one pod", p.name, before[0].pod.name, d.claim)
				case d.oneNode && !slices.ContainsFunc(before, func(u use) bool { return u.node == n }):
					report(RuleVolumes, "pods %q and %q share claim %q, but not a node", p.name, before[0].pod.name, d.claim)
				}
			}
		}
	}
}
