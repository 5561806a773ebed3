package beside

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodepack/nodepack/binpack"
	model "github.com/nodepack/nodepack/internal/model/cluster"
	"github.com/nodepack/nodepack/internal/model/nodelabel"
)

// A NodeClaim's annotations hold all that a new leader needs: the pods that it is for, between commas, and its spec, in JSON.
const (
	podsAnnotation = "nodepack/pods"
	specAnnotation = "nodepack/spec"
)

// newClaim returns what a packing's claims share. Karpenter's own template is of no use outside its process:
// not knowing the provider's labels, it would make up values for them, and a claim's labels override the provider's.
func newClaim(pool *v1.NodePool, packing binpack.Packing) *v1.NodeClaim {
	claim := pool.Spec.Template.DeepCopy().ToNodeClaim()
	class := claim.Spec.NodeClassRef
	claim.GenerateName = pool.Name + "-"
	claim.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "karpenter.sh/v1", Kind: "NodePool", Name: pool.Name, UID: pool.UID, BlockOwnerDeletion: new(true),
	}}
	chosen := lo.OmitByKeys(packing.Labels, lo.Keys(nodelabel.Copies)) // The kubelet and the drivers set those.
	claim.Labels = lo.Assign(claim.Labels, chosen, map[string]string{
		v1.NodePoolLabelKey: pool.Name, v1.NodeClassLabelKey(class.GroupKind()): class.Name,
	})
	// The hash is the pool's own, since another release of Karpenter may work it out differently.
	hash := lo.PickByKeys(pool.Annotations, []string{v1.NodePoolHashAnnotationKey, v1.NodePoolHashVersionAnnotationKey})
	claim.Annotations = lo.Assign(claim.Annotations, hash, map[string]string{specAnnotation: string(lo.Must(json.Marshal(packing.NodeSpec)))})

	pinned := maps.Clone(claim.Labels)
	maps.Copy(pinned, lo.OmitByValues(map[string]string{
		corev1.LabelTopologyZone: packing.Zone, v1.CapacityTypeLabelKey: packing.CapacityType,
	}, []string{""}))
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	requirements.Add(scheduling.NewLabelRequirements(pinned).Values()...)
	for key := range pinned {
		requirements.Get(key).MinValues = nil // the API server refuses a claim with fewer values than it asks for
	}
	requirements.Add(scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn,
		lo.Map(packing.Options, func(o binpack.InstanceTypeOption, _ int) string { return o.InstanceType })...))
	claim.Spec.Requirements = requirements.NodeSelectorRequirements()
	slices.SortStableFunc(claim.Spec.Requirements, func(a, b v1.NodeSelectorRequirementWithMinValues) int { return cmp.Compare(a.Key, b.Key) })
	return claim
}

func isLaunched(claim *v1.NodeClaim) bool { return claim.Status.ProviderID != "" }

func isOurs(claim *v1.NodeClaim) bool { return claim.Annotations[specAnnotation] != "" }

// hasProvidersGracePeriod reports whether a claim has a terminationGracePeriod that the template it was made from does not give.
func hasProvidersGracePeriod(claim *v1.NodeClaim, pool *v1.NodePool) bool {
	return claim.Spec.TerminationGracePeriod != nil && pool.Spec.Template.Spec.TerminationGracePeriod == nil &&
		claim.Annotations[v1.NodePoolHashAnnotationKey] == pool.Annotations[v1.NodePoolHashAnnotationKey]
}

// launchOf describes a claim, unless nobody knows yet what it will be.
func launchOf(claim *v1.NodeClaim) (launch binpack.Launch, known bool) {
	launch = binpack.Launch{
		Name: claim.Name, Launched: claim.CreationTimestamp.Time, ProviderID: claim.Status.ProviderID,
		Pods: lo.Compact(strings.Split(claim.Annotations[podsAnnotation], ",")),
	}
	planned := json.Unmarshal([]byte(claim.Annotations[specAnnotation]), &launch.NodeSpec) == nil
	if launch.Pool = poolOf(claim.Labels); isLaunched(claim) {
		launch.OfferingKey = binpack.OfferingKey(model.OfferingOf(claim.Labels))
	}
	return launch, planned || isLaunched(claim)
}

// askedFor returns the offerings of which a claim of ours would have taken any, or the one that it has taken.
func askedFor(claim *v1.NodeClaim) []binpack.OfferingKey {
	launch, _ := launchOf(claim)
	if isLaunched(claim) {
		return []binpack.OfferingKey{launch.OfferingKey}
	}
	var keys []binpack.OfferingKey
	for _, r := range claim.Spec.Requirements {
		if r.Key == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn {
			for _, name := range r.Values {
				keys = append(keys, binpack.OfferingKey{InstanceType: name, Zone: launch.Zone, CapacityType: launch.CapacityType})
			}
		}
	}
	return keys
}

// failingFor is how long Karpenter may retry a launch. Meanwhile it buys and removes nothing, in any pool.
const failingFor = time.Minute

// launchFault returns why a claim's launch has been failing for too long, or "".
func launchFault(claim *v1.NodeClaim, now time.Time) string {
	for _, c := range claim.Status.Conditions {
		if c.Type == v1.ConditionTypeLaunched && !c.IsTrue() && c.Reason != "AwaitingReconciliation" && !isLaunched(claim) &&
			now.Sub(claim.CreationTimestamp.Time) > failingFor {
			return c.Reason + ": " + c.Message
		}
	}
	return ""
}

// outdatedSince returns when a claim drifted or came near its expiry, at which Karpenter would drain it with no replacement ready.
func outdatedSince(claim *v1.NodeClaim, now time.Time) (since time.Time, outdated bool) {
	if life := claim.Spec.ExpireAfter.Duration; life != nil {
		const longestLead = 24 * time.Hour
		if since = claim.CreationTimestamp.Add(*life - min(*life/5, longestLead)); !now.Before(since) {
			return since, true
		}
	}
	drift, drifted := lo.Find(claim.Status.Conditions, func(c status.Condition) bool { return c.Type == v1.ConditionTypeDrifted && c.IsTrue() })
	return drift.LastTransitionTime.Time, drifted
}
