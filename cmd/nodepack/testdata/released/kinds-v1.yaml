# Every field, key and function of the first format of kinds files.
- group: studio.example.com
  kinds: [Preset]
  clusterWide: true

- group: studio.example.com
  kinds: [Render, Preview]
  if: =status.phase != "Done"
  let: {preset: '=object("Preset", spec.preset).spec'}
  labels: {studio.example.com/render: =metadata.name, studio.example.com/kind: =lower(kind)}
  suspended: =spec.paused
  occasional: =kind == "Preview"
  doubt: =some(spec.scenes, "licence") && "a scene's licence"
  replaces: {if: =spec.supersedes, kind: Deployment, name: =spec.supersedes}
  pods:
  - name: director
    if: '=!labelled("Throttle", "studio.example.com/directs", self.metadata.name)'
    template:
    - =preset.template
    - spec:
        nodeSelector: =under(spec.settings, "node.")
        containers: [{name: main, resources: {requests: {memory: =mebibytes(spec.heap) + "Mi"}}}]
  - each: =spec.scenes
    let: {workers: =ceil(item.frames / 100)}
    name: =item.name
    count: =min(max(workers, 1), peak && 8 || 3)
    labels: {studio.example.com/scene: =item.name, '="studio.example.com/place-" + key': first}
    template:
      spec:
        containers: [{name: main, resources: {requests: {cpu: '=floor(sum(item["cores"]) * 1.5) - 1'}}}]

---
- group: studio.example.com
  kinds: [Encoder]
  pods:
  - {count: =scaled(whole(spec.size)), template: =spec.template}
  gangs:
  - {min: 2, topologyKey: topology.kubernetes.io/zone}

- group: scheduling.x-k8s.io
  kinds: [Crew]
  gangs:
  - {each: =spec.shifts, let: {shift: =item}, if: =shift.size != null, name: =shift.name, min: =shift.size}

- group: studio.example.com
  kinds: [Throttle]
  scales: {if: =spec.target, kind: Encoder, name: =spec.target, min: =spec.least, max: =spec.most}
