package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHelmTestsAreLeftOut(t *testing.T) {
	c := read(t, deployment("web", 1),
		pod("name: smoke, annotations: {helm.sh/hook: test}", ""),
		workload("batch/v1", "Job", `name: old, annotations: {helm.sh/hook: "test-success, test-failure"}`, ""),
		workload("apps/v1", "DaemonSet", "name: probe, annotations: {helm.sh/hook: test}", ""),
		pod("name: running, uid: u, annotations: {helm.sh/hook: test}", ""))
	assert.Equal(t, []string{"running", "web-0"}, podNames(c))
	assert.Empty(t, c.Request.DaemonSets)
	assert.Equal(t, 3, c.Warnings[0].Count)
	assert.False(t, c.Warnings[0].ChangesFigures)
}

func TestHooksAndCronJobsAreNoSteadyLoad(t *testing.T) {
	c := read(t,
		workload("batch/v1", "Job", `name: migrate, annotations: {helm.sh/hook: "pre-upgrade,test"}`, ""),
		workload("batch/v1", "Job", "name: sync, annotations: {argocd.argoproj.io/hook: PreSync}", ""),
		workload("batch/v1", "Job", "name: run, "+ownedBy("CronJob", "absent"), ""),
		pod("name: seed, annotations: {helm.sh/hook: post-install}", ""),
		doc("batch/v1", "CronJob", "name: nightly", "spec: {jobTemplate: {spec: {template: {spec: {"+podSpec+"}}}}}"),
		workload("apps/v1", "Deployment", "name: stays, annotations: {helm.sh/hook: pre-install}", ""),
		workload("batch/v1", "Job", "name: train", ""))
	assert.Equal(t, map[string]string{
		"default/migrate-0": "hook", "default/sync-0": "hook", "default/seed": "hook", "default/run-0": "CronJob", "default/nightly-0": "CronJob",
	}, c.Occasional)
	assert.Len(t, c.Request.Pods, 7)
	assert.Equal(t, []string{"stays-0", "train-0"}, podNames(&Cluster{Request: c.SteadyRequest()}))
}

func TestUnreadObjectsAreCounted(t *testing.T) {
	c := read(t, deployment("web", 1), doc("example.com/v1", "Farm", "name: a", ""), doc("example.com/v1", "Farm", "name: b", ""))
	assert.Equal(t, []Unread{{Kind: "Farm", APIVersion: "example.com/v1", Objects: 2}}, c.Unread)
	assert.True(t, c.Warnings[0].ChangesFigures)
}
