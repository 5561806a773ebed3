{{- define "nodepack.pod" -}}
serviceAccountName: nodepack
priorityClassName: system-cluster-critical
affinity:
  # Like Karpenter, it must not depend on a node that it would have to buy.
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
      - matchExpressions: # EKS Auto Mode has no other nodes, and its built-in pools cannot opt in.
        - {key: karpenter.sh/nodepool, operator: In, values: [system, general-purpose]}
        - {key: eks.amazonaws.com/compute-type, operator: In, values: [auto]}
      {{- with .Values.runOnPools }}
      - matchExpressions: [{key: karpenter.sh/nodepool, operator: In, values: {{ toJson . }} }]
      {{- end }}
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "nodepack.container" -}}
image: {{ required "image: build it from the Dockerfile beside this chart, and name it here" .Values.image }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
