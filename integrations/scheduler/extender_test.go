package scheduler

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// annotationPlanned names the one node that the extender leaves to a pod.
const annotationPlanned = "example.com/planned-node"

// An extender is kube-scheduler's last filter. It sees only nodes that passed all the built-in ones,
// and can only take nodes away, so it never gets a pod onto a node that Kubernetes would refuse. A pod with no planned node keeps them all.
type extender struct {
	mutex  sync.Mutex
	passed map[types.UID]chan struct{}
}

// passing returns a channel that gets a value once the built-in filters let the pod onto its planned node.
func (e *extender) passing(pod *corev1.Pod) chan struct{} {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.passed[pod.UID] == nil {
		e.passed[pod.UID] = make(chan struct{}, 1)
	}
	return e.passed[pod.UID]
}

func (e *extender) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var question struct {
		Pod       corev1.Pod
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&question); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	planned := question.Pod.Annotations[annotationPlanned]
	answer := struct{ NodeNames []string }{slices.DeleteFunc(question.NodeNames, func(name string) bool { return planned != "" && name != planned })}
	if err := json.NewEncoder(w).Encode(answer); err != nil || len(answer.NodeNames) == 0 {
		return
	}
	select {
	case e.passing(&question.Pod) <- struct{}{}:
	default:
	}
}
