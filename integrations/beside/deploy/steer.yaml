# Rendered from the chart: go test ./beside/deploy -update
# The rights that --steer adds: to bind pods, and to set their deletion cost.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepack-steer}
rules:
- apiGroups: [""]
  resources: [pods/binding]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepack-steer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepack-steer}
subjects: [{kind: ServiceAccount, name: nodepack, namespace: "nodepack" }]
