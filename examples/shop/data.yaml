# One replica in each zone.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres, namespace: data}
spec:
  replicas: 3
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: postgres}}
      containers:
        - name: postgres
          image: registry.example/postgres:1
          resources: {requests: {cpu: "4", memory: 24Gi}}
---
# No two replicas on one node.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, namespace: data}
spec:
  replicas: 6
  serviceName: redis
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: redis}}
      containers:
        - name: redis
          image: registry.example/redis:1
          resources: {requests: {cpu: 500m, memory: 10Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: search, namespace: data}
spec:
  replicas: 6
  serviceName: search
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: search}}
      containers:
        - name: search
          image: registry.example/search:1
          resources: {requests: {cpu: "3", memory: 16Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: reindex, namespace: data}
spec:
  parallelism: 13
  template:
    metadata: {labels: {app: reindex}}
    spec:
      restartPolicy: OnFailure
      containers:
        - name: reindex
          image: registry.example/reindex:1
          resources: {requests: {cpu: 1500m, memory: 5Gi}}
