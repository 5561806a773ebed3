package beside

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodepack/nodepack/binpack"
)

const (
	// outageLasts is how long Karpenter's AWS provider shuns an offering that it found sold out. Azure's does for at least azureOutageLasts.
	outageLasts, azureOutageLasts = 3 * time.Minute, time.Hour
	// classSettles is how long around an edit of a node class its provider may delete claims, while the class's status lags.
	classSettles = 30 * time.Second
	// remembered is far longer than an informer lags.
	remembered = 10 * time.Minute
)

// launches follows our NodeClaims from their creation until they have a node. An informer and the loop share it.
type launches struct {
	// failed is told of each claim that comes to nothing, and why.
	failed func(claim *v1.NodeClaim, reason string)
	// isOrphan reports whether a claim goes because its pool does.
	isOrphan func(*v1.NodeClaim) bool

	mutex sync.Mutex
	// unseen are created, and not in the cache yet.
	unseen map[string]*v1.NodeClaim
	// unlisted are created since the last review. The loop is quick to miss only a claim that it has seen.
	unlisted []*v1.NodeClaim
	// ended says when each claim was first known to be going.
	ended   map[string]time.Time
	outages map[binpack.OfferingKey]outage
}

type outage struct{ from, until time.Time }

func newLaunches(failed func(*v1.NodeClaim, string), isOrphan func(*v1.NodeClaim) bool) *launches {
	return &launches{
		failed: failed, isOrphan: isOrphan,
		unseen: map[string]*v1.NodeClaim{}, ended: map[string]time.Time{}, outages: map[binpack.OfferingKey]outage{},
	}
}

func (l *launches) created(claim *v1.NodeClaim) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.unseen[claim.Name], l.unlisted = claim, append(l.unlisted, claim)
}

func (l *launches) isOut(offering binpack.OfferingKey) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return time.Now().Before(l.outages[offering].until)
}

// deleting tells a claim that we give up from one that fails.
func (l *launches) deleting(name string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.ended[name] = time.Now()
}

// observe is the informer's handler. Karpenter reports a lack of capacity only by deleting the claim,
// which on Azure may have a provider ID by then.
func (l *launches) observe(claim *v1.NodeClaim, gone bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if gone || claim.DeletionTimestamp != nil {
		l.end(claim, "it was deleted before it had a node", time.Now())
	}
}

func (l *launches) end(claim *v1.NodeClaim, reason string, now time.Time) {
	if _, known := l.ended[claim.Name]; known {
		return
	}
	if l.ended[claim.Name] = now; isOurs(claim) && !holds(claim.Status.Conditions, v1.ConditionTypeRegistered) && !l.isOrphan(claim) {
		lasts := lo.Ternary(claim.Spec.NodeClassRef.Group == "karpenter.azure.com", azureOutageLasts, outageLasts)
		for _, key := range askedFor(claim) {
			l.outages[key] = outage{now, now.Add(lasts)}
		}
		l.failed(claim, reason)
	}
}

// review takes the cache's claims, and returns those that stand and the offerings to leave out.
// One whose launch keeps failing does not stand, so the loop takes it to have vanished, and deletes it.
func (l *launches) review(cached []*v1.NodeClaim, classesChanged, now time.Time) (standing []*v1.NodeClaim, out []binpack.OfferingKey) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, claim := range cached {
		delete(l.unseen, claim.Name)
		if fault := launchFault(claim, now); fault != "" && isOurs(claim) {
			l.end(claim, fault, now)
		} else if claim.DeletionTimestamp == nil {
			standing = append(standing, claim)
		}
	}
	maps.DeleteFunc(l.unseen, func(name string, claim *v1.NodeClaim) bool {
		_, ended := l.ended[name]
		return ended || now.Sub(claim.CreationTimestamp.Time) > remembered
	})
	maps.DeleteFunc(l.ended, func(_ string, at time.Time) bool { return now.Sub(at) > remembered })
	maps.DeleteFunc(l.outages, func(_ binpack.OfferingKey, o outage) bool {
		return now.After(o.until) || o.from.Sub(classesChanged).Abs() < classSettles
	})
	standing = slices.Concat(standing, slices.Collect(maps.Values(l.unseen)), l.unlisted)
	l.unlisted = nil
	return lo.UniqBy(standing, func(claim *v1.NodeClaim) string { return claim.Name }), slices.Collect(maps.Keys(l.outages))
}
