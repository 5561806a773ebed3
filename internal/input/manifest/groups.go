package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/input/operatorkinds"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// Groups are found only where a gang scheduler's marks say so. A JobSet's or a LeaderWorkerSet's own labels make none:
// their later pods wait for the earlier ones, so waiting for all would never end.

const (
	apiKueue      = "kueue.x-k8s.io"
	apiVolcano    = "scheduling.volcano.sh"
	kueueQueue    = apiKueue + "/queue-name"
	kueueTotal    = apiKueue + "/pod-group-total-count"
	kueueTopology = apiKueue + "/podset-required-topology"
	kueueLeast    = apiKueue + "/job-min-parallelism"
	volcanoLeast  = "scheduling.volcano.sh/group-min-member"
)

// groupMarks are the labels and annotations with which a pod names its group, and the API groups that define those.
var groupMarks = []struct{ key, api string }{
	{annotationUpstreamGroup, "scheduling.k8s.io"},
	{"scheduling.x-k8s.io/pod-group", "scheduling.x-k8s.io"},
	{"pod-group.scheduling.sigs.k8s.io", "scheduling.sigs.k8s.io"},
	{"scheduling.k8s.io/group-name", apiVolcano},
	{apiVolcano + "/group-name", apiVolcano},
	{"pod-group-name", "scheduling.run.ai"},
	{apiKueue + "/pod-group-name", apiKueue},
	{annotationConsumes, apiAutoscaler},
}

// unmodelledMarks ask for more than a minimum and one label, or for a group in a form that is not read.
var unmodelledMarks = []string{
	"yunikorn.apache.org/task-groups", apiKueue + "/podset-slice-required-topology",
	"pod-group.scheduling.sigs.k8s.io/name", "gang.scheduling.koordinator.sh/name",
}

// kueueAPIs are those whose jobs Kueue admits whole. It admits a Deployment's pods one by one.
var kueueAPIs = []string{"kubeflow.org", "trainer.kubeflow.org", "ray.io", "jobset.x-k8s.io", "sparkoperator.k8s.io"}

// A groupID is a group's name in an API or, for the pods of one workload, that workload's with its kind for the API.
type groupID struct{ api, namespace, name string }

// A groupRule is what defines a group. A minimum of 0 asks for all its pods.
type groupRule struct {
	operatorkinds.Gang
	byKueue bool
}

func mark(o metav1.Object, key string) string {
	return cmp.Or(o.GetLabels()[key], o.GetAnnotations()[key])
}

// NamesGroup reports whether a pod has a label or an annotation that puts it in a group.
func NamesGroup(pod *corev1.Pod) bool {
	return slices.ContainsFunc(groupMarks, func(m struct{ key, api string }) bool { return mark(pod, m.key) != "" })
}

// awaitsKueue reports whether a job in a manifest is suspended only so that Kueue can start it.
// Kueue suspends it in any case, so it counts as it would without the field.
func awaitsKueue(o metav1.Object) bool {
	return mark(o, kueueQueue) != "" && !isLive(o)
}

// defineGangs notes the groups that an operator's object defines. One without a name is the object's own pods.
func (b *builder) defineGangs(e *entry, o *operatorObject, gangs []operatorkinds.Gang) error {
	for _, gang := range gangs {
		if err := checkTopologyKey(gang.TopologyKey); err != nil {
			return e.errorf("spec: %w", err)
		}
		if gang.Name == "" {
			b.wholeWorkloads[e.id] = groupRule{Gang: gang}
		} else {
			b.groupRules[groupID{o.group(), e.id.Namespace, gang.Name}] = groupRule{Gang: gang}
		}
	}
	return nil
}

func checkTopologyKey(key string) error {
	if key != "" && len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%.100q is not the key of a label", key)
	}
	return nil
}

func countIn(o metav1.Object, key string) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(mark(o, key), "0"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("metadata.annotations.%s: %.40q is not a count", key, mark(o, key))
	}
	return int(n), nil
}

// findWholeWorkloads notes those that are marked as a group themselves.
func (b *builder) findWholeWorkloads() error {
	for _, e := range b.entries {
		marked, whole := e.value, e.id.Kind == kindJob || e.id.Kind == kindStatefulSet
		switch o := e.value.(type) {
		case *corev1.Pod:
			continue
		case *batchv1.CronJob:
			marked, whole = &o.Spec.JobTemplate.ObjectMeta, true
		case *operatorObject:
			whole = slices.Contains(kueueAPIs, o.group())
		}
		rule, leastKey := groupRule{}, volcanoLeast
		if rule.byKueue = whole && mark(marked, kueueQueue) != ""; rule.byKueue {
			leastKey = kueueLeast
		}
		var err error
		if rule.Min, err = countIn(marked, leastKey); err != nil {
			return e.errorf("%w", err)
		}
		if rule.byKueue || rule.Min > 0 {
			b.wholeWorkloads[e.id] = rule
		}
	}
	return nil
}

// groupOf returns a pod's group. A workload that is marked whole goes before a group that it has yet to define.
func (b *builder) groupOf(pod *corev1.Pod) (id groupID, found bool) {
	if len(pod.Labels)+len(pod.Annotations) > 0 {
		for _, m := range groupMarks {
			name := mark(pod, m.key)
			if name == "" {
				continue
			}
			named := groupID{m.api, pod.Namespace, name}
			if _, defined := b.ruleOf(named); defined || m.api == apiKueue {
				return named, true
			}
			if m.api != apiAutoscaler { // a request that is over leaves its pods to themselves
				id, found = cmp.Or(id, named), true
			}
		}
	}
	if len(b.wholeWorkloads) == 0 {
		return id, found
	}
	for _, owner := range slices.Backward(b.owners(pod)) {
		if rule, whole := b.wholeWorkloads[owner]; whole {
			id = groupID{owner.Kind, owner.Namespace, owner.Name}
			b.groupRules[id] = rule
			return id, true
		}
	}
	return id, found
}

func (b *builder) ruleOf(id groupID) (groupRule, bool) {
	// Each replica of an upstream Workload's group is a group of its own.
	id.name, _, _ = strings.Cut(id.name, replicaSeparator)
	rule, defined := b.groupRules[id]
	return rule, defined
}

func (b *builder) addGroups() error {
	if err := b.findWholeWorkloads(); err != nil {
		return err
	}
	members, succeeded := map[groupID][]*corev1.Pod{}, map[groupID]int{}
	for _, pod := range b.out.Request.Pods {
		if id, found := b.groupOf(pod); found && cluster.NeedsPlace(pod) {
			members[id] = append(members[id], pod)
		}
		for _, key := range unmodelledMarks {
			if mark(pod, key) != "" {
				b.warnings.add(warnNotModelled, fmt.Sprintf("%s (%s)", b.out.Workloads[cluster.Key(pod)], key))
			}
		}
	}
	if len(members) == 0 {
		return nil
	}
	for _, pod := range all[*corev1.Pod](b.reader) {
		if pod.Status.Phase == corev1.PodSucceeded {
			id, _ := b.groupOf(pod)
			succeeded[id]++
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(members), func(a, b groupID) int {
		return compareWorkloads(Workload{a.api, a.namespace, a.name}, Workload{b.api, b.namespace, b.name})
	}) {
		if err := b.addGroup(id, members[id], succeeded[id]); err != nil {
			return err
		}
	}
	return nil
}

// addGroup lowers the minimum by the members that have done their part.
func (b *builder) addGroup(id groupID, pods []*corev1.Pod, succeeded int) (err error) {
	rule, defined := b.ruleOf(id)
	if id.api == apiKueue {
		if rule.Min, err = countIn(pods[0], kueueTotal); err != nil {
			return b.blame(pods[0], err)
		}
		rule.byKueue, defined = true, rule.Min > 0
	}
	group := binpack.Group{Name: id.namespace + "/" + id.name, TopologyKey: rule.TopologyKey, Undefined: !defined}
	if !defined {
		b.warnings.add(warnNoGroup, group.Name)
	}
	if group.Min = len(pods); rule.Min > 0 {
		group.Min = max(1, rule.Min-succeeded)
	}
	byKey := map[string][]string{}
	for _, pod := range pods {
		key := group.TopologyKey
		if rule.byKueue {
			key = pod.Annotations[kueueTopology]
		}
		if byKey[key] == nil {
			if err := checkTopologyKey(key); err != nil {
				return b.blame(pod, fmt.Errorf("metadata.annotations.%s: %w", kueueTopology, err))
			}
		}
		byKey[key], group.Pods = append(byKey[key], cluster.Key(pod)), append(group.Pods, cluster.Key(pod))
	}
	keys := slices.Sorted(maps.Keys(byKey))
	if len(keys) == 1 || group.Undefined || len(pods) < group.Min {
		if group.TopologyKey = keys[0]; group.Min > 1 || group.TopologyKey != "" || group.Undefined {
			b.out.Request.Groups = append(b.out.Request.Groups, group)
		}
		return nil
	}
	// A group has one key, so the sets of pods that ask for different ones are each whole, but not together.
	b.warnings.add(warnNotModelled, fmt.Sprintf("group %s (%s differs between its pods)", group.Name, kueueTopology))
	for _, key := range keys {
		b.out.Request.Groups = append(b.out.Request.Groups, binpack.Group{Name: group.Name, Pods: byKey[key], TopologyKey: key})
	}
	return nil
}

// blame names the object in the input that a pod is, or came from.
func (b *builder) blame(pod *corev1.Pod, err error) error {
	for _, id := range append([]Workload{{kindPod, pod.Namespace, pod.Name}}, b.owners(pod)...) {
		if e := b.byName[id]; e != nil {
			return e.errorf("%w", err)
		}
	}
	return err
}
