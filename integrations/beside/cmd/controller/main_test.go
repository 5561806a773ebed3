package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/instancetype"
	"github.com/nodepack/nodepack/integrations/beside/deploy"
)

func TestTheManifestStartsInShadowMode(t *testing.T) {
	args := regexp.MustCompile(`args: \[(.*)\]`).FindSubmatch(deploy.Shadow)
	require.NotNil(t, args)
	s, err := parse(strings.Split(string(args[1]), ", "), io.Discard)
	require.NoError(t, err)
	assert.False(t, s.Active)
	assert.Equal(t, ":8080", s.listen)

	_, err = parse([]string{"--active", "false"}, io.Discard)
	assert.ErrorContains(t, err, "takes only flags", "or it would run as active")
}

func TestGuaranteesAreFlags(t *testing.T) {
	s, err := parse(strings.Fields("--survive zone --spread-replicas node --headroom 20% --max-share topology.kubernetes.io/zone=0.5"), io.Discard)
	require.NoError(t, err)
	assert.Len(t, s.Options, 4)
	assert.True(t, lo.Must(binpack.New(instancetype.Builtin(), s.Options...)).HasGuarantees())
	_, err = parse([]string{"--survive", "rack"}, io.Discard)
	assert.ErrorContains(t, err, "node or zone")
}
