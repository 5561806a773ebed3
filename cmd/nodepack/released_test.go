package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/constraints"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/internal/report"
)

// These tests hold what is released and is not a Go name. The api step of .ci/run holds the Go names.

const releasedFolder = "testdata/released/"

var release = flag.Bool("release", false, "add today's flags, fields and log keys to those that are promised")

// assertKept fails for each line of a released list that today's lacks.
func assertKept(t *testing.T, name string, today []string) {
	t.Helper()
	promised := strings.FieldsFunc(string(lo.Must(os.ReadFile(releasedFolder+name))), func(r rune) bool { return r == '\n' || r == '\r' })
	if *release {
		promised = slices.Compact(slices.Sorted(slices.Values(append(promised, today...))))
		require.NoError(t, os.WriteFile(releasedFolder+name, []byte(strings.Join(promised, "\n")+"\n"), 0o644))
	}
	require.NotEmpty(t, promised)
	assert.Empty(t, lo.Without(promised, today...), "these lines of %s are released, and are gone", name)
}

func TestReleasedFlagsAreKept(t *testing.T) {
	var today []string
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			name := cmd.CommandPath() + " --" + f.Name
			today = append(today, fmt.Sprintf("%s takes %s, by default %q", name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				today = append(today, name+" is also -"+f.Shorthand)
			}
			if complete, found := cmd.GetFlagCompletionFunc(f.Name); found {
				words, _ := complete(cmd, nil, "")
				for _, word := range words {
					today = append(today, name+" "+word)
				}
			}
		})
		today = append(today, cmd.CommandPath())
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand())
	for _, name := range inSource(t, `flag\.\w+Var\([^,]+, "([\w-]+)"`, "integrations/autoscaler/cmd") {
		today = append(today, "autoscaler -"+name)
	}
	for name, status := range map[string]int{"ok": exitOK, "input": exitBadInput, "usage": exitBadUsage, "unschedulable": exitUnschedulable} {
		today = append(today, fmt.Sprintf("exit status %d is %s", status, name))
	}
	assertKept(t, "flags.txt", today)
}

func TestReleasedJSONFieldsAreKept(t *testing.T) {
	var steps bytes.Buffer
	require.NoError(t, report.Consolidation{Consolidation: filled[binpack.Consolidation]()}.WriteJSON(&steps))
	var today []string
	for name, data := range map[string][]byte{
		"plan":          lo.Must(json.Marshal(filled[report.File]())),
		"consolidation": steps.Bytes(),
		"explanation":   lo.Must(json.Marshal(filled[binpack.Explanation]())),
		"catalog":       lo.Must(json.Marshal(filled[instancetype.Catalog]())),
		"requirement":   lo.Must(json.Marshal(filled[constraints.Requirement]())),
	} {
		for path, value := range leaves(t, data) {
			today = append(today, fmt.Sprintf("%s %s %T", name, path, value))
		}
	}
	assertKept(t, "fields.txt", today)
}

func TestReleasedLogKeysAreKept(t *testing.T) {
	const choosy = `---
apiVersion: v1
kind: Pod
metadata: {name: choosy}
spec:
  containers: [{name: app}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: small}
spec: {template: {spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [small]}]}}}
`
	debug := []string{"--log-format", "json", "--log-level", "debug"}
	log := onTwoTypes(t, choosy+deploymentYAML("web", 1, "1")+deploymentYAML("huge", 1, "99"), append(debug, "pack")...).stderr +
		onTwoTypes(t, twoIdleNodes, append(debug, "consolidate", "--protect", "a")...).stderr +
		onTwoTypes(t, deploymentYAML("web", 1, "lots"), append(debug, "pack")...).stderr
	var today []string
	for line := range strings.Lines(log) {
		record := leaves(t, []byte(line))
		for path, value := range record {
			if key, _, _ := strings.Cut(path, "["); !slices.Contains([]string{".time", ".msg", ".level", ".event"}, key) {
				today = append(today, fmt.Sprintf("%s %s %s %T", record[".event"], record[".level"], key, value))
			}
		}
	}
	assertKept(t, "records.txt", today)

	// The reader's warnings and the loop's records each need an input of their own, so here it is enough that the source spells them.
	// The loop's tests hold each of its records to its keys.
	assertKept(t, "events.txt", slices.Concat(
		inSource(t, `(?:topic\{|slog\.Level\w+, )"([a-z]\w+)"`, "binpack", "internal"),
		lo.Ternary(*release, nil, inSource(t, `"([a-z]\w+)"`, "binpack", "internal")),
	))
}

// The files were written by the release. They stand for those that users keep: never rewrite one.
func TestReleasedFilesOpenWhole(t *testing.T) {
	rewriters := map[string]func(io.Reader) []byte{
		"plan": func(r io.Reader) []byte { return lo.Must(json.Marshal(lo.Must(report.ReadFile(r)))) },
		"catalog": func(r io.Reader) []byte {
			var out bytes.Buffer
			require.NoError(t, lo.Must(instancetype.Read(r)).Write(&out))
			return out.Bytes()
		},
	}
	for kind, rewrite := range rewriters {
		paths := lo.Must(filepath.Glob(releasedFolder + kind + "-v*"))
		require.NotEmpty(t, paths, kind)
		for _, path := range paths {
			data := lo.Must(os.ReadFile(path))
			assert.Subset(t, leaves(t, rewrite(bytes.NewReader(data))), leaves(t, lo.Must(yaml.YAMLToJSON(data))), path)
		}
	}
}

// filled returns a value in which no field is zero, so that its JSON has every field.
func filled[T any]() *T {
	var fill func(reflect.Value)
	fresh := func(t reflect.Type) reflect.Value {
		v := reflect.New(t).Elem()
		fill(v)
		return v
	}
	fill = func(v reflect.Value) {
		switch {
		case !v.CanSet() || v.Type() == reflect.TypeFor[resource.Quantity]():
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		case v.Kind() == reflect.Pointer:
			v.Set(fresh(v.Type().Elem()).Addr())
		case v.Kind() == reflect.Slice:
			v.Set(reflect.Append(v, fresh(v.Type().Elem())))
		case v.Kind() == reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(fresh(v.Type().Key()), fresh(v.Type().Elem()))
		case v.Kind() == reflect.String:
			v.SetString("*")
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.CanInt() || v.CanFloat():
			v.Set(reflect.ValueOf(1).Convert(v.Type()))
		}
	}
	value := new(T)
	fill(reflect.ValueOf(value).Elem())
	return value
}

// leaves returns the strings, numbers and booleans in a JSON text, by paths such as .packings[0].pool.
func leaves(t *testing.T, data []byte) map[string]any {
	t.Helper()
	found := map[string]any{}
	var walk func(string, any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			found[path] = value
		}
	}
	var root any
	require.NoError(t, json.Unmarshal(data, &root))
	walk("", root)
	return found
}

// inSource returns the pattern's group for each match in the Go files under the folders, tests aside.
func inSource(t *testing.T, pattern string, folders ...string) (found []string) {
	t.Helper()
	checkout, expression := os.DirFS("../.."), regexp.MustCompile(pattern)
	for _, folder := range folders {
		require.NoError(t, fs.WalkDir(checkout, folder, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, match := range expression.FindAllSubmatch(lo.Must(fs.ReadFile(checkout, path)), -1) {
					found = append(found, string(match[1]))
				}
			}
			return err
		}))
	}
	return found
}
