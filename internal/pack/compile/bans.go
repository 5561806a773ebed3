package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/internal/model"
)

// bansRule keeps a pod out of the domains where a resident's anti-affinity picks it.
var bansRule = rule{
	constrain: func(d *draft) {
		for _, b := range d.bans {
			d.own(d.counters.add(counterKey{about: b, layout: d.layouts.plain(b.key)}, model.CauseTopology, b, b))
		}
	},
}

// A ban is the required anti-affinity of bound or DaemonSet pods, which keeps the pods that it picks out of their domains.
type ban struct {
	selector *podSelector
	key      string
}

func (b ban) String() string {
	return fmt.Sprintf("distance from running or DaemonSet pods that have anti-affinity to %s over %s", b.selector, b.key)
}

// readBans is no observer, as pending pods are grouped by the bans that pick them.
func (r *request) readBans(waiting []pending) {
	borne := sync.OnceValue(func() sets.Set[[2]string] {
		labels := sets.New[[2]string]()
		for _, p := range waiting {
			for key, value := range p.Labels {
				labels[[2]string{key, value}] = sets.Empty{}
			}
		}
		return labels
	})
	// In a large cluster nearly every ban asks for a label that no pending pod bears, and need not be parsed.
	mayPick := func(selector *metav1.LabelSelector) bool {
		if selector == nil {
			return false
		}
		for key, value := range selector.MatchLabels {
			if !borne().Has([2]string{key, value}) {
				return false
			}
		}
		return true
	}
	for _, d := range r.daemons {
		r.noteBans(&d.occupants, d.pod, mayPick)
	}
	for _, n := range whileWanted(r.Input, r.nodes) {
		for _, pod := range n.bound {
			r.noteBans(&n.occupants, pod, mayPick)
		}
	}
}

// noteBans marks a resident with those of its bans that may pick a pending pod.
// A term that does not parse bans nobody, as in the scheduler.
func (r *request) noteBans(o *occupants, pod *corev1.Pod, mayPick func(*metav1.LabelSelector) bool) {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return
	}
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for i := range terms {
		if !mayPick(terms[i].LabelSelector) {
			continue
		}
		selector, err := r.banners.add(false, termOf(&terms[i], pod))
		if err != nil {
			continue
		}
		key := terms[i].TopologyKey
		if o.marks = append(o.marks, ban{selector, key}); !slices.Contains(r.banKeys[selector], key) {
			r.banKeys[selector] = append(r.banKeys[selector], key)
		}
	}
}

// bansOf lists the selectors' bans in an order that does not depend on that of the bound pods.
func (r *request) bansOf(selectors []*podSelector) []ban {
	var bans []ban
	for _, s := range selectors {
		for _, key := range r.banKeys[s] {
			bans = append(bans, ban{s, key})
		}
	}
	slices.SortFunc(bans, func(a, b ban) int {
		return cmp.Or(strings.Compare(a.key, b.key), strings.Compare(a.selector.key, b.selector.key))
	})
	return bans
}
