package manifest

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/nodepack/nodepack/binpack"
)

func TestQuotasLeaveOutThePodsBeyondThem(t *testing.T) {
	quota := func(fields string) string { return doc("v1", "ResourceQuota", "name: cap", fields) }
	queued := func(name, spec string) string {
		return pod("name: "+name+", uid: "+name+", annotations: {scheduling.k8s.io/group-name: etl}", "schedulerName: volcano, "+spec)
	}
	volcano := doc("scheduling.volcano.sh/v1beta1", "Queue", "name: small", "spec: {capability: {cpu: 200m}}") +
		doc("scheduling.volcano.sh/v1beta1", "PodGroup", "name: etl", "spec: {minMember: 1, queue: small}")
	for name, c := range map[string]struct {
		input string
		over  []string
	}{
		"by requests":      {deployment("web", 3) + quota("spec: {hard: {requests.cpu: 250m}}"), []string{"web-2"}},
		"by count":         {deployment("web", 3) + quota("spec: {hard: {pods: 1}}"), []string{"web-1", "web-2"}},
		"by its status":    {deployment("web", 2) + quota("spec: {hard: {cpu: 1}}, status: {used: {cpu: 900m}}"), []string{"web-1"}},
		"out of its scope": {deployment("web", 2) + quota("spec: {hard: {pods: 0}, scopes: [Terminating]}"), nil},
		"that exist":       {pod("name: p, uid: p", "") + quota("spec: {hard: {pods: 0}}"), nil},
		"of a queue":       {volcano + node("n1") + queued("a", "nodeName: n1") + queued("b", "") + queued("c", ""), []string{"c"}},
		"elastic":          {deployment("web", 2) + doc("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "name: e", "spec: {max: {cpu: 100m}}"), []string{"web-1"}},
	} {
		cluster := read(t, c.input)
		want := lo.Map(c.over, func(pod string, _ int) string { return "default/" + pod })
		assert.ElementsMatch(t, want, lo.Keys(cluster.Request.OverQuota), name)
		assert.Equal(t, len(want) > 0, lo.HasKey(warned(cluster), "overQuota"), name)
	}
	running := readWith(t, Options{FromScratch: true}, volcano, node("n1"), queued("a", ""), queued("b", "nodeName: n1"), queued("c", "nodeName: n1"))
	assert.Equal(t, []string{"default/a"}, lo.Keys(running.Request.OverQuota), "what runs keeps its share")
	unread := read(t, doc("scheduling.run.ai/v2", "Queue", "name: q", "spec: {}"), pod("name: p, labels: {kai.scheduler/queue: q}", ""))
	assert.Equal(t, []string{"queue q (its quota)"}, warned(unread)["notModelled"])
}

func TestDeclaredRoom(t *testing.T) {
	template := doc("v1", "PodTemplate", "name: t", "template: {spec: {"+podSpec+"}}")
	for spec, want := range map[string]int{
		"podTemplateRef: {name: t}, replicas: 3":                      3,
		"podTemplateRef: {name: t}, limits: {cpu: 450m}":              4,
		"podTemplateRef: {name: t}, replicas: 9, limits: {cpu: 200m}": 2,
		"scalableRef: {kind: Deployment, name: web}, percentage: 25":  3,
	} {
		c := read(t, template, deployment("web", 10), doc("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "name: b", "spec: {"+spec+"}"))
		assert.Len(t, c.Request.Headroom, want, spec)
		assert.Empty(t, c.Warnings, spec)
	}
	request := func(class, status string) string {
		return template + doc("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "name: r",
			"spec: {provisioningClassName: "+class+".autoscaling.x-k8s.io, podSets: [{podTemplateRef: {name: t}, count: 3}]}, status: {"+status+"}")
	}
	consumer := pod("name: real, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}", "")
	c := read(t, request("best-effort-atomic-scale-up", ""), consumer)
	assert.Equal(t, []binpack.Group{{Name: "default/r", Min: 3, Pods: []string{"default/real", "default/r-0-0", "default/r-0-1"}}}, c.Request.Groups)
	assert.Empty(t, read(t, request("check-capacity", "")).Request.Pods)
	over := read(t, request("best-effort-atomic-scale-up", "conditions: [{type: BookingExpired, status: 'True'}]"), consumer)
	assert.Equal(t, []string{"real"}, podNames(over))
	assert.Empty(t, over.Request.Groups)
}
