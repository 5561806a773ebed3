package upstream

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack/manifests"
	"github.com/nodepack/nodepack/instancetype"
)

// The AWS provider's types would bring its SDK into this module. Its CRD is made from them, and is read from the module's files.
const karpenterVersion = "v1.14.1"

// An effect is what setting a field does.
type effect string

const (
	read  effect = "is read"
	inert effect = "does not affect a plan"
	warns effect = "gives a warning"
)

// A probe sets a field, and with it all below that have no probe of their own. Its value is YAML, and is laid over the
// object's base. An inert field needs none: each of its leaves is given a value of the type that the CRD states.
type probe struct {
	effect effect
	value  string
}

type object struct {
	module, crd, base string
	fields            map[string]probe
}

var objects = []object{{
	module: "sigs.k8s.io/karpenter", crd: "karpenter.sh_nodepools.yaml",
	base: `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {
		disruption: {budgets: [{nodes: "1", schedule: "@daily", duration: 1h}]},
		template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: c},
			requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, m5d]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}],
			taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: b, effect: NoSchedule}]}}}}`,
	fields: map[string]probe{
		"spec.disruption.budgets.duration":           {read, "2h"},
		"spec.disruption.budgets.nodes":              {read, "5%"},
		"spec.disruption.budgets.reasons":            {read, "[Empty]"},
		"spec.disruption.budgets.schedule":           {read, `"@weekly"`},
		"spec.disruption.consolidateAfter":           {read, "5m"},
		"spec.disruption.consolidationPolicy":        {read, "Balanced"},
		"spec.limits":                                {read, "{cpu: 1}"},
		"spec.replicas":                              {read, "0"},
		"spec.template.metadata.annotations":         {read, `{karpenter.sh/do-not-disrupt: "true"}`},
		"spec.template.metadata.labels":              {read, "{a: b}"},
		"spec.template.spec.expireAfter":             {inert, ""},
		"spec.template.spec.nodeClassRef.group":      {inert, ""}, // The kind and the name find a class.
		"spec.template.spec.nodeClassRef.kind":       {warns, "OtherNodeClass"},
		"spec.template.spec.nodeClassRef.name":       {warns, "absent"},
		"spec.template.spec.requirements.key":        {read, "team"},
		"spec.template.spec.requirements.minValues":  {read, "2"},
		"spec.template.spec.requirements.operator":   {read, "NotIn"},
		"spec.template.spec.requirements.values":     {read, "[m5]"},
		"spec.template.spec.startupTaints.effect":    {read, "NoExecute"},
		"spec.template.spec.startupTaints.key":       {read, "other"},
		"spec.template.spec.startupTaints.timeAdded": {read, `"2026-01-01T00:00:00Z"`},
		"spec.template.spec.startupTaints.value":     {read, "v"},
		"spec.template.spec.taints.effect":           {read, "NoExecute"},
		"spec.template.spec.taints.key":              {read, "other"},
		"spec.template.spec.taints.timeAdded":        {read, `"2026-01-01T00:00:00Z"`},
		"spec.template.spec.taints.value":            {read, "v"},
		"spec.template.spec.terminationGracePeriod":  {inert, ""},
		"spec.weight":                        {read, "5"},
		"status.conditions":                  {inert, ""},
		"status.nodeClassObservedGeneration": {inert, ""},
		"status.nodes":                       {inert, ""},
		"status.resources":                   {inert, ""},
	},
}, {
	module: "github.com/aws/karpenter-provider-aws", crd: "karpenter.k8s.aws_ec2nodeclasses.yaml",
	base: `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: c},
		spec: {amiSelectorTerms: [{alias: al2023@latest}], blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi}},
			{deviceName: /dev/xvdb, ebs: {volumeSize: 70Gi}}]},
		status: {subnets: [{zone: us-east-1a}], amis: [{}]}}`,
	fields: map[string]probe{
		"spec.amiFamily":                                        {read, "Bottlerocket"},
		"spec.amiSelectorTerms.alias":                           {read, "bottlerocket@latest"},
		"spec.amiSelectorTerms.id":                              {inert, ""}, // What these select shows in status.amis.
		"spec.amiSelectorTerms.name":                            {inert, ""},
		"spec.amiSelectorTerms.owner":                           {inert, ""},
		"spec.amiSelectorTerms.ssmParameter":                    {inert, ""},
		"spec.amiSelectorTerms.tags":                            {inert, ""},
		"spec.associatePublicIPAddress":                         {inert, ""},
		"spec.blockDeviceMappings.deviceName":                   {read, "/dev/xvdc"},
		"spec.blockDeviceMappings.ebs.deleteOnTermination":      {inert, ""},
		"spec.blockDeviceMappings.ebs.encrypted":                {inert, ""},
		"spec.blockDeviceMappings.ebs.iops":                     {inert, ""},
		"spec.blockDeviceMappings.ebs.kmsKeyID":                 {inert, ""},
		"spec.blockDeviceMappings.ebs.snapshotID":               {inert, ""},
		"spec.blockDeviceMappings.ebs.throughput":               {inert, ""},
		"spec.blockDeviceMappings.ebs.volumeInitializationRate": {inert, ""},
		"spec.blockDeviceMappings.ebs.volumeSize":               {read, "90Gi"},
		"spec.blockDeviceMappings.ebs.volumeType":               {inert, ""},
		"spec.blockDeviceMappings.rootVolume":                   {read, "true"},
		"spec.capacityReservationSelectorTerms":                 {warns, "[{id: cr-1}]"},
		"spec.connectionTracking":                               {read, "{udpTimeout: 30}"},
		"spec.context":                                          {inert, ""},
		"spec.cpuOptions.nestedVirtualization":                  {warns, "enabled"},
		"spec.detailedMonitoring":                               {inert, ""},
		"spec.instanceProfile":                                  {inert, ""},
		"spec.instanceStorePolicy":                              {read, "RAID0"},
		"spec.ipPrefixCount":                                    {inert, ""},
		"spec.kubelet.clusterDNS":                               {inert, ""},
		"spec.kubelet.cpuCFSQuota":                              {inert, ""},
		"spec.kubelet.evictionHard":                             {read, "{memory.available: 5%}"},
		"spec.kubelet.evictionMaxPodGracePeriod":                {inert, ""},
		"spec.kubelet.evictionSoft":                             {inert, ""},
		"spec.kubelet.evictionSoftGracePeriod":                  {inert, ""},
		"spec.kubelet.imageGCHighThresholdPercent":              {inert, ""},
		"spec.kubelet.imageGCLowThresholdPercent":               {inert, ""},
		"spec.kubelet.kubeReserved":                             {read, "{cpu: 1}"},
		"spec.kubelet.maxPods":                                  {read, "50"},
		"spec.kubelet.podsPerCore":                              {read, "5"},
		"spec.kubelet.systemReserved":                           {read, "{cpu: 1}"},
		"spec.metadataOptions":                                  {inert, ""},
		"spec.networkInterfaces":                                {warns, "[{interfaceType: efa-only}]"},
		"spec.placementGroupSelector":                           {warns, "{name: g}"},
		"spec.role":                                             {inert, ""},
		"spec.securityGroupSelectorTerms":                       {inert, ""},
		"spec.subnetSelectorTerms":                              {inert, ""}, // What it selects shows in status.subnets, and without that it warns.
		"spec.tags":                                             {inert, ""},
		"spec.userData":                                         {warns, "kubelet --max-pods=20"},
		"status.amis.deprecated":                                {inert, ""},
		"status.amis.id":                                        {inert, ""},
		"status.amis.name":                                      {inert, ""},
		"status.amis.requirements":                              {read, "[{key: kubernetes.io/arch, operator: In, values: [amd64]}]"},
		"status.capacityReservations":                           {warns, "[{id: cr-1}]"},
		"status.conditions":                                     {inert, ""},
		"status.instanceProfile":                                {inert, ""},
		"status.securityGroups":                                 {inert, ""},
		"status.subnets.id":                                     {inert, ""},
		"status.subnets.zone":                                   {read, "us-east-1b"},
		"status.subnets.zoneID":                                 {read, "use1-az1"},
	},
}}

type schema struct {
	Type       string
	Properties map[string]schema
	Items      *schema
}

// leaves lists the fields that have none below them, each as its steps. A step into a list ends in "[]".
func (s schema) leaves(steps []string, found map[string]leaf) {
	if s.Items != nil && s.Items.Properties != nil {
		s.Items.leaves(append(slices.Clone(steps[:len(steps)-1]), steps[len(steps)-1]+"[]"), found)
		return
	}
	if s.Properties == nil {
		found[strings.ReplaceAll(strings.Join(steps, "."), "[]", "")] = leaf{steps, s.Type}
	}
	for name, property := range s.Properties {
		property.leaves(append(slices.Clone(steps), name), found)
	}
}

type leaf struct {
	steps    []string
	jsonType string
}

var sampleOf = map[string]string{"string": "text", "integer": "1", "boolean": "true", "object": "{a: b}", "array": "[a]"}

func (o object) leaves(t *testing.T) map[string]leaf {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", o.module+"@"+karpenterVersion)
	download.Dir = t.TempDir()
	out, err := download.Output()
	require.NoError(t, err, "%s", out)
	var module struct{ Dir string }
	require.NoError(t, json.Unmarshal(out, &module))
	text, err := os.ReadFile(filepath.Join(module.Dir, "pkg/apis/crds", o.crd))
	require.NoError(t, err)
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &crd))
	found := map[string]leaf{}
	for _, part := range []string{"spec", "status"} {
		crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part].leaves([]string{part}, found)
	}
	return found
}

// with returns the object as JSON, with one field set. In a list, that of the first element is.
func (o object) with(t *testing.T, steps []string, value string) string {
	t.Helper()
	var whole map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(o.base, "\t", " ")), &whole))
	at, element := whole, 0
	if slices.Contains(steps, "rootVolume") {
		element = 1 // The first holds ephemeral storage already.
	}
	for i, step := range steps {
		name, isList := strings.CutSuffix(step, "[]")
		switch {
		case i == len(steps)-1:
			var parsed any
			require.NoError(t, yaml.Unmarshal([]byte(value), &parsed))
			at[name] = parsed
		case isList:
			if at[name] == nil {
				at[name] = []any{map[string]any{}}
			}
			at = at[name].([]any)[element].(map[string]any)
		default:
			if at[name] == nil {
				at[name] = map[string]any{}
			}
			at = at[name].(map[string]any)
		}
	}
	text, err := json.Marshal(whole)
	require.NoError(t, err)
	return string(text)
}

func TestEveryFieldIsReadOrInertOrWarns(t *testing.T) {
	selector, err := labels.Parse("karpenter.k8s.aws/instance-family in (m5, m5d)")
	require.NoError(t, err)
	catalog := instancetype.Builtin().Select(selector)
	const pod = `{"kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}`
	for i, o := range objects {
		readWith := func(steps []string, value string) *manifests.Cluster {
			input := pod + o.with(t, steps, value) + objects[1-i].with(t, nil, "")
			c, err := manifests.Read([]string{"-"}, manifests.Options{Catalog: catalog, Stdin: strings.NewReader(input)})
			require.NoError(t, err, "%v", steps)
			return c
		}
		effectOf := func(steps []string, value string) effect {
			switch base, changed := readWith(nil, ""), readWith(steps, value); {
			case len(changed.Warnings) > 0:
				assert.NotEqual(t, "unknownField", changed.Warnings[0].Event, "%v", steps)
				return warns
			case reflect.DeepEqual(base, changed):
				return inert
			default:
				return read
			}
		}
		require.Empty(t, readWith(nil, "").Warnings)
		unused, leaves := maps.Clone(o.fields), o.leaves(t)
		for path, l := range leaves {
			listed, steps := path, l.steps
			for o.fields[listed].effect == "" && len(steps) > 1 {
				listed, steps = listed[:strings.LastIndex(listed, ".")], steps[:len(steps)-1]
			}
			p, known := o.fields[listed]
			if !assert.True(t, known, "%s: %s is not in the list", o.crd, path) {
				continue
			}
			if delete(unused, listed); p.effect == inert {
				steps, p.value = l.steps, sampleOf[l.jsonType]
			}
			assert.Equal(t, p.effect, effectOf(steps, p.value), "%s: %s", o.crd, path)
		}
		assert.Empty(t, unused, "%s has no such fields", o.crd)
		t.Logf("%s: %d fields", o.crd, len(leaves))
	}
}
