package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/cluster"
)

const (
	annotationHelmHook = "helm.sh/hook"
	annotationArgoHook = "argocd.argoproj.io/hook"

	occasionHook = "hook"
)

// SteadyRequest returns the request without the pods that run only now and then.
func (c *Cluster) SteadyRequest() binpack.Request {
	steady := c.Request
	steady.Pods = slices.DeleteFunc(slices.Clone(steady.Pods), func(pod *corev1.Pod) bool {
		return c.Occasional[cluster.Key(pod)] != ""
	})
	return steady
}

// isHelmTest reports whether only helm test would make an object. One from a cluster has been made, and takes room.
func isHelmTest(o metav1.Object) bool {
	hooks := o.GetAnnotations()[annotationHelmHook]
	if hooks == "" || isLive(o) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(strings.ToLower(hooks), ","), func(hook string) bool {
		return !slices.Contains([]string{"test", "test-success", "test-failure"}, strings.TrimSpace(hook))
	})
}

func isHook(o metav1.Object) bool {
	annotations := o.GetAnnotations()
	// Skip means that something other than Argo CD applies the object.
	return annotations[annotationHelmHook] != "" || annotations[annotationArgoHook] != "" && annotations[annotationArgoHook] != "Skip"
}

func (b *builder) markOccasional() {
	for _, pod := range b.out.Request.Pods {
		if why := b.occasion(pod); why != "" {
			b.out.Occasional[cluster.Key(pod)] = why
		}
	}
}

// occasion says why a pending pod is no steady load, or returns "". A Deployment that a hook makes stays, so it is steady.
func (b *builder) occasion(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" {
		return ""
	}
	owners := b.owners(pod)
	if len(owners) == 0 && isHook(pod) {
		return occasionHook
	}
	for _, owner := range owners {
		switch e := b.byName[owner]; {
		case owner.Kind == kindCronJob || b.occasional[owner]:
			return owner.Kind
		case owner.Kind == kindJob && (isHook(pod) || e != nil && isHook(e.value)):
			return occasionHook
		}
	}
	return ""
}
