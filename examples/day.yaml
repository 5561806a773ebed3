# Six hours of a small shop, for: nodepack replay --day examples/day.yaml
# Times are seconds from the start. The first half hour lets the cluster settle, and is not counted.
from: 1800
until: 23400
bootSpread: 30
daemonSets:
  - metadata: {name: logs, namespace: kube-system}
    spec:
      selector: {matchLabels: {app: logs}}
      template:
        metadata: {labels: {app: logs}}
        spec:
          containers: [{name: agent, resources: {requests: {cpu: 100m, memory: 128Mi}}}]
          tolerations: [{operator: Exists}]
workloads:
  - name: web
    maxUnavailable: 25%
    template:
      metadata: {labels: {app: web}}
      spec:
        containers: [{name: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: topology.kubernetes.io/zone
            whenUnsatisfiable: DoNotSchedule
            labelSelector: {matchLabels: {app: web}}
  - name: queue
    statefulSet: true
    maxUnavailable: 1
    start: 45
    template:
      metadata: {labels: {app: queue}}
      spec:
        containers: [{name: broker, resources: {requests: {cpu: "1", memory: 4Gi}}}]
  - name: report
    job: true
    template:
      metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}
      spec:
        containers: [{name: report, resources: {requests: {cpu: "4", memory: 8Gi}}}]
events:
  - {at: 0, workload: web, replicas: 12}
  - {at: 0, workload: queue, replicas: 3}
  - {at: 3600, workload: web, replicas: 30}
  - {at: 5400, workload: report, run: 900}
  - {at: 7200, workload: web, replicas: 48}
  - {at: 9000, workload: web, roll: true}
  - {at: 10800, failure: {kind: lost}}
  - {at: 14400, workload: web, replicas: 18}
  - {at: 16200, drift: true}
  - {at: 19800, workload: web, replicas: 9}
