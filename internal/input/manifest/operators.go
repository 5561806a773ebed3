package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/internal/input/decode"
	"github.com/nodepack/nodepack/internal/input/operatorkinds"
)

// An operatorObject is of a kind in the operators' table. Only its metadata has a known form.
type operatorObject struct {
	typeMeta
	metav1.ObjectMeta `json:"metadata"`
	kind              *operatorkinds.Kind
	text              []byte
}

// isInert reports whether an object is read only in case another refers to it.
func isInert(e *entry) bool {
	o, ok := e.value.(*operatorObject)
	return ok && o.kind.Inert
}

// canonical returns a copy of valid JSON with its keys in order, so that equal objects compare equal.
func canonical(text []byte) []byte {
	text, _ = json.Marshal(decode.ParseTree(text))
	return text
}

// table returns the operators' kinds. The built-in ones are compiled only once they are needed.
func (r *reader) table() operatorkinds.Table {
	if r.operators == nil {
		return operatorkinds.Builtin()
	}
	return r.operators
}

func (r *reader) readKinds() error {
	for _, path := range r.KindFiles {
		if err := r.readKindFile(path); err != nil {
			return pathFault(path, err)
		}
	}
	return nil
}

func (r *reader) readKindFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := decode.Text(file, maxKindsBytes)
	if err != nil {
		return err
	}
	docs, err := documents(span{text: text})
	for i := 0; i < len(docs) && err == nil; i++ {
		// The blank lines keep the parser's line numbers true.
		r.operators, err = r.table().With(append(bytes.Repeat(newline, docs[i].line), docs[i].text...))
	}
	return err
}

// describe asks the table what an operator's object wants.
func (b *builder) describe(e *entry, o *operatorObject, scaler *autoscaler) (operatorkinds.Workload, error) {
	w, err := o.kind.Describe(b.treeOf(e.id), operatorkinds.Surroundings{
		Peak:   b.HPAMax,
		Scale:  func(replicas int) int { return scaler.apply(replicas, b.HPAMax) },
		Object: func(kind, name string) operatorkinds.Value { return b.treeOf(Workload{kind, e.id.Namespace, name}) },
		Labelled: func(kind, key, value string) bool {
			return b.labelsOfOperated()[labelOfKind{kind, e.id.Namespace, key, value}]
		},
	}, func(size int) error {
		if b.templateBytes += size; b.templateBytes > maxTemplateBytes {
			return errTooManyTemplates
		}
		return nil
	})
	if err != nil {
		return w, e.errorf("%w", err)
	}
	return w, nil
}

type labelOfKind struct{ kind, namespace, key, value string }

func (b *builder) labelsOfOperated() map[labelOfKind]bool {
	if b.operatedLabels == nil {
		b.operatedLabels = map[labelOfKind]bool{}
		for _, o := range all[*operatorObject](b.reader) {
			for key, value := range o.Labels {
				b.operatedLabels[labelOfKind{o.Kind, o.Namespace, key, value}] = true
			}
		}
	}
	return b.operatedLabels
}

// treeOf returns an object that is in the namespace or in none.
func (b *builder) treeOf(id Workload) decode.Tree {
	e := cmp.Or(b.byName[id], b.byName[Workload{Kind: id.Kind, Name: id.Name}])
	if e == nil {
		return nil
	}
	if b.trees[e] != nil {
		return b.trees[e]
	}
	// It was decoded from JSON, so it can be encoded.
	text, _ := json.Marshal(e.value)
	b.trees[e] = decode.ParseTree(text)
	if o, ok := e.value.(*operatorObject); ok {
		// The metadata has since been given its namespace and its name.
		whole := decode.ParseTree(o.text).(map[string]decode.Tree)
		maps.Copy(whole, b.trees[e].(map[string]decode.Tree))
		b.trees[e] = whole
	}
	return b.trees[e]
}

// addOperated adds to the built-in controllers one for each set of pods that an operator would make.
func (b *builder) addOperated(builtin []*controller, autoscalers map[Workload]*autoscaler) ([]*controller, error) {
	var operated []*controller
	var kin *kinship
	replaced := map[Workload]bool{}
	for _, e := range b.entries {
		o, ok := e.value.(*operatorObject)
		if !ok || o.DeletionTimestamp != nil {
			continue
		}
		w, err := b.describe(e, o, autoscalers[e.id])
		if err != nil {
			return nil, err
		}
		for _, field := range w.Misspelt {
			b.warnOfField(warnUnknownField, e, field)
		}
		if w.Replaces != nil {
			replaced[Workload{w.Replaces.Kind, e.id.Namespace, w.Replaces.Name}] = true
		}
		if err := b.defineGangs(e, o, w.Gangs); err != nil {
			return nil, err
		}
		b.occasional[e.id] = w.Occasional
		if w.Suspended && (!slices.Contains(kueueAPIs, o.group()) || !awaitsKueue(o)) {
			b.warnings.add(warnSuspended, e.id.String())
			continue
		}
		if w.Doubt != "" {
			b.warnings.add(warnNotModelled, fmt.Sprintf("%s (%s)", e.id, w.Doubt))
		}
		if kin == nil {
			kin = b.newKinship(builtin)
		}
		sets, err := b.podSets(e, o, w, kin)
		if err != nil {
			return nil, err
		}
		operated = append(operated, sets...)
	}
	return append(slices.DeleteFunc(builtin, func(c *controller) bool { return replaced[c.id] }), operated...), nil
}

// podSets returns the sets of pods that are left to an object itself. In a dump, its children make some or all.
func (b *builder) podSets(e *entry, o *operatorObject, w operatorkinds.Workload, kin *kinship) (sets []*controller, _ error) {
	if kin.hasOperatedChild[e.id] {
		return nil, nil
	}
	children, pods := kin.workloads.of(e.id, w.Labels), kin.pods.of(e.id, w.Labels)
	unread := w.Pods != nil && len(w.Pods)+len(children)+len(pods) == 0
	for _, set := range w.Pods {
		c := &controller{entry: e, apiVersion: o.APIVersion, role: set.Name, wanted: lo.FromPtrOr(set.Count, 1), wantedBy: e, wantedPath: "spec"}
		c.templatePath = cmp.Or(set.Name, "pod") + " template"
		role := labels.SelectorFromValidatedSet(set.Labels)
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			taken := len(c.members) < c.wanted && role.Matches(labels.Set(pod.Labels))
			if taken {
				c.members = append(c.members, pod)
			}
			return taken
		})
		if c.missing() <= 0 || slices.ContainsFunc(children, func(child *controller) bool { return role.Matches(labels.Set(child.template.Labels)) }) {
			continue
		}
		var err error
		if c.template, err = b.decodeTemplate(c, set.Template); err != nil {
			return nil, err
		}
		if len(c.template.Spec.Containers) == 0 {
			unread = true
			continue
		}
		c.template.Labels = labels.Merge(c.template.Labels, labels.Merge(w.Labels, set.Labels))
		b.warnOfUnknownLabels(c)
		sets = append(sets, c)
	}
	if unread {
		b.unread[o.typeMeta]++
		b.warnings.add(warnNoTemplate, e.id.String())
	}
	return sets, nil
}

// warnOfUnknownLabels notices a hard rule that selects pods by a label that the operator may add and its row does not.
// Operators' keys have a prefix.
func (b *builder) warnOfUnknownLabels(c *controller) {
	var selectors []*metav1.LabelSelector
	if a := c.template.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, term := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			selectors = append(selectors, term.LabelSelector)
		}
	}
	for _, spread := range c.template.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			selectors = append(selectors, spread.LabelSelector)
		}
	}
	for _, selector := range selectors {
		selector = cmp.Or(selector, &metav1.LabelSelector{})
		keys := slices.Collect(maps.Keys(selector.MatchLabels))
		for _, requirement := range selector.MatchExpressions {
			keys = append(keys, requirement.Key)
		}
		for _, key := range keys {
			if _, known := c.template.Labels[key]; !known && strings.Contains(key, "/") {
				b.warnings.add(warnNotModelled, fmt.Sprintf("%s (a rule on the label %s, which its operator may add)", c.id, key))
			}
		}
	}
}

// operatorTemplate is a pod template with the fields that some operators allow in one too.
type operatorTemplate struct {
	typeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		corev1.PodSpec
		// Knative's.
		ContainerConcurrency        present `json:"containerConcurrency"`
		TimeoutSeconds              present `json:"timeoutSeconds"`
		ResponseStartTimeoutSeconds present `json:"responseStartTimeoutSeconds"`
		IdleTimeoutSeconds          present `json:"idleTimeoutSeconds"`
	} `json:"spec"`
}

func (b *builder) decodeTemplate(c *controller, text []byte) (*corev1.PodTemplateSpec, error) {
	value, ignored, err := unmarshal(text, kind{empty: empty[operatorTemplate]})
	if err != nil {
		return nil, c.errorf("%s: %w", c.templatePath, err)
	}
	b.warnOfFields(&entry{origin: c.origin, id: c.id, ignored: ignored})
	template := value.(*operatorTemplate)
	return &corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec.PodSpec}, nil
}
