package manifest

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

// A builder does what a cluster would do with the inventory.
type builder struct {
	*reader
	out       *Cluster
	admission admission
	storage   storage
	// members holds the pods in the input that count towards a controller's replicas, under each of their controllers.
	members map[Workload][]*corev1.Pod
	// unbound holds the running pods that are made pending, for a request from scratch.
	unbound sets.Set[*corev1.Pod]
	// occasional holds the operators' objects whose pods run only now and then.
	occasional map[Workload]bool
	// groupRules and wholeWorkloads define the groups of pods.
	groupRules     map[groupID]groupRule
	wholeWorkloads map[Workload]groupRule
	// trees holds the objects that the operators' table has read.
	trees         map[*entry]decode.Tree
	templateBytes int
	// operatedLabels is filled when the table first asks for one.
	operatedLabels map[labelOfKind]bool
}

func (r *reader) fillRequest(c *Cluster, s *supply) error {
	admission, err := newAdmission(r)
	if err != nil {
		return err
	}
	b := &builder{
		reader: r, out: c, admission: admission, storage: newStorage(r),
		members: map[Workload][]*corev1.Pod{}, occasional: map[Workload]bool{}, trees: map[*entry]decode.Tree{},
		groupRules: map[groupID]groupRule{}, wholeWorkloads: map[Workload]groupRule{}, unbound: sets.New[*corev1.Pod](),
	}
	c.Request.CSINodes = all[*storagev1.CSINode](r)
	if r.FromScratch {
		b.findStaying(s)
	} else {
		c.Request.Nodes = c.Nodes
	}
	daemonPods, err := b.addGivenPods()
	if err != nil {
		return err
	}
	if err := b.addDaemonSets(daemonPods); err != nil {
		return err
	}
	if err := b.addReplicas(); err != nil {
		return err
	}
	if err := b.addGroups(); err != nil {
		return err
	}
	b.applyQuotas()
	b.warnOfQueues()
	b.addTemplates()
	b.markOccasional()
	b.storage.fill(&c.Request)
	c.Request.Claims = cluster.Snapshot{Claims: c.Request.Claims, StorageClasses: c.Request.StorageClasses}.WithFreshScratch(b.unbound.UnsortedList())
	r.addDevices(&c.Request)
	b.addNamespaces()
	if len(c.Request.Pods) == 0 {
		r.warnings.tally(warnNoPods, "", r.objects)
	}
	return nil
}

// addGivenPods adds the Pod objects, and returns those of DaemonSets by their owner.
func (b *builder) addGivenPods() (map[Workload][]*corev1.Pod, error) {
	daemonPods, nodes := map[Workload][]*corev1.Pod{}, sets.New(cluster.Names(b.out.Request.Nodes)...)
	for _, e := range b.entries {
		pod, isPod := e.value.(*corev1.Pod)
		if !isPod || cluster.Finished(pod) {
			continue
		}
		bound, deleting := pod.Spec.NodeName != "", pod.DeletionTimestamp != nil
		// A pod that names its node in a manifest is admitted too; the kubelet's own pods are not.
		if !isLive(pod) && !cluster.IsStatic(pod) {
			if err := b.admission.admit(pod.Namespace, &pod.Spec); err != nil {
				return nil, e.errorf("spec.%w", err)
			}
		}
		owners := b.owners(pod)
		isDaemon := len(owners) > 0 && owners[0].Kind == kindDaemonSet
		if isDaemon {
			daemonPods[owners[0]] = append(daemonPods[owners[0]], pod)
		}
		workload := e.id
		for _, workload = range owners {
			if !deleting {
				b.members[workload] = append(b.members[workload], pod)
			}
		}
		ofNode := isDaemon || cluster.IsStatic(pod)
		switch {
		case nodes.Has(pod.Spec.NodeName), bound && !b.FromScratch:
		case ofNode && bound:
			// It shows what its like will take on a new node.
			b.out.Request.Pods = append(b.out.Request.Pods, pod)
			continue
		case deleting, ofNode && !nodes.Has(cluster.DaemonNode(pod)):
			continue
		case bound:
			b.unbound.Insert(pod)
			pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses}
		}
		b.addPod(pod, workload)
		b.inspect(pod, workload, 1)
		if pod.Spec.NodeName == "" {
			b.storage.provide(pod.Namespace, pod.Name, &pod.Spec)
		}
	}
	return daemonPods, nil
}

func (b *builder) addPod(pod *corev1.Pod, workload Workload) {
	b.out.Request.Pods = append(b.out.Request.Pods, pod)
	b.out.Workloads[cluster.Key(pod)] = workload
}

// inspect warns about a pod that stands for n equal ones.
func (b *builder) inspect(pod *corev1.Pod, workload Workload, n int) {
	if node := pod.Spec.NodeName; node != "" {
		if b.byName[Workload{Kind: kindNode, Name: node}] == nil {
			b.warnings.tally(warnNoNode, node, n)
		}
		return
	}
	b.warnOfMarks(pod, workload)
	if requests := constraints.PodRequests(pod); requests.Cpu().IsZero() && requests.Memory().IsZero() {
		b.warnings.tally(warnNoRequests, workload.String(), n)
	}
}

// addNamespaces adds those in the input and, with the one label that all have, those that pods imply.
func (b *builder) addNamespaces() {
	byName := lo.KeyBy(all[*corev1.Namespace](b.reader), (*corev1.Namespace).GetName)
	for _, e := range b.entries {
		if name := e.id.Namespace; name != "" && byName[name] == nil {
			byName[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		b.out.Request.Namespaces = append(b.out.Request.Namespaces, byName[name])
	}
}
