{{- if .Values.active }}
# The rights that --active adds: to buy, to drain and remove, and to say so.
# RBAC cannot narrow a patch to one field, so this policy does. It comes first, to be in force before the right is.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodepack-restarts-only}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}
  matchConditions:
  - {name: nodepack, expression: 'request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:nodepack"'}
  variables:
  - {name: before, expression: 'oldObject.spec.template.metadata.?annotations.orValue({})'}
  - {name: after, expression: 'object.spec.template.metadata.?annotations.orValue({})'}
  validations:
  - message: nodepack may only restart a Deployment
    expression: >-
      variables.before.all(key, key in variables.after) &&
      variables.after.all(key, key == "kubectl.kubernetes.io/restartedAt" || variables.before[?key] == variables.after[?key]) &&
      object.spec.template.spec == oldObject.spec.template.spec &&
      object.spec.template.metadata.labels == oldObject.spec.template.metadata.labels &&
      object.spec.template.metadata.?finalizers == oldObject.spec.template.metadata.?finalizers &&
      object.spec.replicas == oldObject.spec.replicas &&
      object.spec.strategy == oldObject.spec.strategy &&
      object.spec.?paused == oldObject.spec.?paused &&
      object.spec.?minReadySeconds == oldObject.spec.?minReadySeconds &&
      object.spec.revisionHistoryLimit == oldObject.spec.revisionHistoryLimit &&
      object.spec.progressDeadlineSeconds == oldObject.spec.progressDeadlineSeconds &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?annotations == oldObject.metadata.?annotations &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodepack-restarts-only}
spec: {policyName: nodepack-restarts-only, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepack-active}
rules:
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, create, patch, delete]
- apiGroups: [karpenter.sh]
  resources: [nodepools] # To stop Karpenter in a pool, and to let it go on.
  verbs: [patch]
- apiGroups: [karpenter.sh]
  resources: [nodepools/finalizers] # Some clusters ask this of whoever names a pool as an owner.
  verbs: [update]
- apiGroups: [""]
  resources: [nodes] # For taints.
  verbs: [get, patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [apps]
  resources: [replicasets] # To find a pod's Deployment.
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments] # To restart an only replica.
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepack-active}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepack-active}
subjects: [{kind: ServiceAccount, name: nodepack, namespace: {{ .Release.Namespace | quote }} }]
---
# With no leader for three minutes, this lets Karpenter buy again.
apiVersion: batch/v1
kind: CronJob
metadata: {name: nodepack-hand-back, namespace: {{ .Release.Namespace | quote }} }
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec:
      activeDeadlineSeconds: 120
      backoffLimit: 0
      template:
        spec:
          {{- include "nodepack.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
          - name: hand-back
            {{- include "nodepack.container" . | nindent 12 }}
            args: [--hand-back]
            resources:
              requests: {cpu: 10m, memory: 64Mi}
{{- end }}
