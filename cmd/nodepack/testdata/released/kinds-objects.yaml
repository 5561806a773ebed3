# Objects of the kinds in kinds-v1.yaml.
apiVersion: v1
kind: List
items:
- apiVersion: studio.example.com/v1
  kind: Preset
  metadata: {name: standard}
  spec:
    template: {spec: {containers: [{name: main, resources: {requests: {cpu: 250m}}}]}}
- apiVersion: studio.example.com/v1
  kind: Render
  metadata: {name: film, namespace: studio}
  spec:
    preset: standard
    heap: 1g
    supersedes: old-film
    settings: {node.kubernetes.io/os: linux, quality: high}
    scenes:
    - {name: chase, frames: 650, cores: [1, 1], licence: floating}
    - {name: titles, frames: 120, cores: {trace: 1, denoise: 0.5}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: old-film, namespace: studio}
  spec: {template: {spec: {containers: [{name: main}]}}}
- apiVersion: studio.example.com/v1
  kind: Preview
  metadata: {name: trailer, namespace: studio}
  spec: {preset: standard, scenes: [{name: teaser, frames: 0, cores: [2]}]}
- apiVersion: studio.example.com/v1
  kind: Render
  metadata: {name: paused, namespace: studio}
  spec: {preset: standard, paused: true}
- apiVersion: studio.example.com/v1
  kind: Render
  metadata: {name: finished, namespace: studio}
  spec: {preset: standard}
  status: {phase: Done}
- apiVersion: studio.example.com/v1
  kind: Encoder
  metadata: {name: h264, namespace: studio}
  spec:
    size: 1
    template: {spec: {containers: [{name: main, resources: {requests: {cpu: 500m}}}]}}
- apiVersion: studio.example.com/v1
  kind: Throttle
  metadata: {name: h264, namespace: studio, labels: {studio.example.com/directs: trailer}}
  spec: {target: h264, least: 2, most: 5}
- apiVersion: scheduling.x-k8s.io/v1
  kind: Crew
  metadata: {name: grips, namespace: studio}
  spec: {shifts: [{name: night, size: 2}, {name: day}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: grip, namespace: studio, labels: {scheduling.x-k8s.io/pod-group: night}}
  spec: {containers: [{name: main}]}
