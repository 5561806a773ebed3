package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// dumpedPod is a Deployment's pod as an API server returns it, with a service, a serial number, CPU and memory to fill in.
const dumpedPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"creationTimestamp":"2025-03-04T05:06:07Z",
"generateName":"svc-%[1]d-5d8f7c6b9-","labels":{"app":"svc-%[1]d","pod-template-hash":"5d8f7c6b9"},"name":"svc-%[1]d-5d8f7c6b9-%05[2]x",
"namespace":"shop","ownerReferences":[{"apiVersion":"apps/v1","blockOwnerDeletion":true,"controller":true,"kind":"ReplicaSet",
"name":"svc-%[1]d-5d8f7c6b9","uid":"0b7c1f52-9d3a-4c6f-8a21-%012[1]x"}],"resourceVersion":"%[2]d","uid":"6f1d2c3b-4a59-4e68-9b7a-%012[2]x"},
"spec":{"containers":[{"env":[{"name":"PORT","value":"8080"}],"image":"registry.example.com/svc-%[1]d:1.2.3","imagePullPolicy":"IfNotPresent",
"name":"app","ports":[{"containerPort":8080,"protocol":"TCP"}],"resources":{"limits":{"memory":"%[4]dMi"},"requests":{"cpu":"%[3]dm","memory":"%[4]dMi"}},
"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File",
"volumeMounts":[{"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount","name":"kube-api-access-%05[2]x","readOnly":true}]}],
"dnsPolicy":"ClusterFirst","enableServiceLinks":true,"preemptionPolicy":"PreemptLowerPriority","priority":0,"restartPolicy":"Always",
"schedulerName":"default-scheduler","securityContext":{},"serviceAccountName":"default","terminationGracePeriodSeconds":30,
"tolerations":[{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":300},
{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":300}],
"volumes":[{"name":"kube-api-access-%05[2]x","projected":{"defaultMode":420,"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},
{"configMap":{"items":[{"key":"ca.crt","path":"ca.crt"}],"name":"kube-root-ca.crt"}}]}}]},
"status":{"conditions":[{"lastProbeTime":null,"lastTransitionTime":"2025-03-04T05:06:07Z","reason":"Unschedulable","status":"False","type":"PodScheduled"}],
"phase":"Pending","qosClass":"Burstable"}}`

func writeDump(b *testing.B, pods int) (path string) {
	b.Helper()
	const services = 2000
	path = filepath.Join(b.TempDir(), "pods.json")
	file, err := os.Create(path)
	require.NoError(b, err)
	out := bufio.NewWriter(file)
	fmt.Fprint(out, `{"apiVersion":"v1","items":[`)
	for i := range pods {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		service := i % services
		fmt.Fprintf(out, dumpedPod, service, i, 50*(1+service%20), 128*(1+service%13))
	}
	fmt.Fprint(out, `],"kind":"List"}`)
	require.NoError(b, out.Flush())
	require.NoError(b, file.Close())
	return path
}

// BenchmarkPackDump runs the whole command on a dump of 150,000 pods, and reports
// its time as a multiple of what encoding/json takes to decode the same bytes into a PodList.
func BenchmarkPackDump(b *testing.B) {
	const pods = 150_000
	path := writeDump(b, pods)
	var decoding time.Duration
	for b.Loop() {
		b.StopTimer()
		decoding += timeDecoding(b, path, pods)
		runtime.GC()
		b.StartTimer()

		var stderr strings.Builder
		require.Equal(b, exitOK, run(b.Context(), []string{"pack", "-f", path, "-o", "json"}, nil, io.Discard, &stderr), stderr.String())
	}
	b.ReportMetric(float64(b.Elapsed())/float64(decoding), "x-decode")
}

func timeDecoding(b *testing.B, path string, pods int) time.Duration {
	b.Helper()
	text, err := os.ReadFile(path)
	require.NoError(b, err)
	runtime.GC()
	var list corev1.PodList
	start := time.Now()
	require.NoError(b, json.Unmarshal(text, &list))
	require.Len(b, list.Items, pods)
	return time.Since(start)
}
