# Every node pays for these, which favours larger nodes.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-proxy, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kube-proxy}}
  template:
    metadata: {labels: {app: kube-proxy}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - name: kube-proxy
          image: registry.example/kube-proxy:1
          resources: {requests: {cpu: 100m, memory: 64Mi}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-shipper, namespace: monitoring}
spec:
  selector: {matchLabels: {app: log-shipper}}
  template:
    metadata: {labels: {app: log-shipper}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - name: log-shipper
          image: registry.example/log-shipper:1
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-exporter, namespace: monitoring}
spec:
  selector: {matchLabels: {app: node-exporter}}
  template:
    metadata: {labels: {app: node-exporter}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - name: node-exporter
          image: registry.example/node-exporter:1
          resources: {requests: {cpu: 50m, memory: 128Mi}}
          ports: [{containerPort: 9100, hostPort: 9100}]
