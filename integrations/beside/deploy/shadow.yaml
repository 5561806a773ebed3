# Rendered from the chart: go test ./beside/deploy -update
apiVersion: v1
kind: Namespace
metadata:
  name: "nodepack"
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodepack, namespace: "nodepack" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepack-read}
rules:
- apiGroups: [""]
  resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodeoverlays]
  verbs: [list]
- apiGroups: [storage.k8s.io, resource.k8s.io]
  resources: [csistoragecapacities, devicetaintrules]
  verbs: [list]
- apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.sigs.k8s.io, scheduling.volcano.sh, scheduling.run.ai]
  resources: [podgroups, workloads]
  verbs: [list]
- apiGroups: [karpenter.k8s.aws, eks.amazonaws.com, karpenter.azure.com, karpenter.kwok.sh]
  resources: [ec2nodeclasses, nodeclasses, aksnodeclasses, kwoknodeclasses]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepack-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepack-read}
subjects: [{kind: ServiceAccount, name: nodepack, namespace: "nodepack" }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodepack-lease, namespace: "nodepack" }
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create] # RBAC cannot narrow this verb by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nodepack, nodepack-shadow]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodepack-lease, namespace: "nodepack" }
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodepack-lease}
subjects: [{kind: ServiceAccount, name: nodepack, namespace: "nodepack" }]
---
apiVersion: v1
kind: Service
metadata:
  name: nodepack
  namespace: "nodepack"
  labels: {app.kubernetes.io/name: nodepack}
spec:
  selector: {app.kubernetes.io/name: nodepack}
  ports: [{name: http, port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodepack, namespace: "nodepack" }
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: nodepack}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodepack}
    spec:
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
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: nodepack}
      containers:
      - name: controller
        image: nodepack-controller
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args: [--listen=:8080, --catalog=/etc/nodepack/catalog.json.gz]
        ports: [{name: http, containerPort: 8080}]
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 10
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 500m
            memory: 512Mi
        volumeMounts: [{name: catalog, mountPath: /etc/nodepack, readOnly: true}]
      volumes:
      - name: catalog
        configMap:
          name: "nodepack-catalog"
