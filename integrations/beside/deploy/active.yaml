# The rights that --active adds: to buy, to drain and remove, and to say so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepack-active}
rules:
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, create, delete]
- apiGroups: [karpenter.sh]
  resources: [nodepools/finalizers] # Some clusters ask this of whoever names a pool as an owner.
  verbs: [update]
- apiGroups: [""]
  resources: [nodes] # For taints.
  verbs: [get, patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepack-active}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepack-active}
subjects: [{kind: ServiceAccount, name: nodepack, namespace: nodepack}]
