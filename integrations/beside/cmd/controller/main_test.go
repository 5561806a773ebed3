package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
