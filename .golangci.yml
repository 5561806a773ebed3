version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - mirror
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Who may import whom: see docs/architecture.md.
    depguard:
      rules:
        # Of this module, a folder may import only what its rule allows.
        model:
          files: ["**/internal/model/**", "**/constraints/*.go", "**/instancetype/*.go", "!$test"]
          list-mode: lax
          deny: &module
            - { pkg: github.com/nodepack/nodepack/internal, desc: see the table in docs/architecture.md }
            - { pkg: github.com/nodepack/nodepack/binpack, desc: the public face calls inward and never the reverse }
          allow: [github.com/nodepack/nodepack/internal/model, github.com/nodepack/nodepack/internal/input/decode]
        decode: # instancetype imports it
          files: ["**/internal/input/decode/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/nodepack/nodepack, desc: every reader must be able to import it }]
          allow: [github.com/nodepack/nodepack/internal/model/units]
        solver:
          files: ["**/internal/pack/solver/*.go", "!$test"]
          allow: [$gostd, github.com/samber/lo, github.com/nodepack/nodepack/internal/model/bitset]
        pack:
          files: ["**/internal/pack/**", "!$test"]
          list-mode: lax
          deny: *module
          allow: [github.com/nodepack/nodepack/internal/model, github.com/nodepack/nodepack/internal/pack]
        search:
          files: ["**/internal/search/**", "!$test"]
          list-mode: lax
          deny: *module
          allow: [github.com/nodepack/nodepack/internal/model, github.com/nodepack/nodepack/internal/pack, github.com/nodepack/nodepack/internal/policy, github.com/nodepack/nodepack/internal/search]
        policy:
          files: ["**/internal/policy/**", "!$test"]
          list-mode: lax
          deny: *module
          allow: [github.com/nodepack/nodepack/internal/model]
        verify: # a second reading shares types and a table of facts with the first, and no logic
          files: ["**/internal/verify/**", "!$test"]
          list-mode: lax
          deny: *module
          allow: [github.com/nodepack/nodepack/internal/model$, github.com/nodepack/nodepack/internal/model/nodelabel$]
        edges:
          files: ["**/internal/{input,report}/**", "**/binpack/{provision,manifests}/*.go", "**/cmd/nodepack/**", "!$test"]
          deny:
            - { pkg: github.com/nodepack/nodepack/internal/pack, desc: it must know nothing of the search }
            - { pkg: github.com/nodepack/nodepack/internal/search, desc: it must know nothing of the search }
            - { pkg: github.com/nodepack/nodepack/internal/testing, desc: that is for tests }
    forbidigo:
      forbid: [{ pattern: ^lo\.UniqMap$, msg: "its order is random: use lo.Uniq and lo.Map" }]
    gocritic:
      disabled-checks:
        - ifElseChain
    modernize:
      disable:
        - omitzero
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unexported-return
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
    sloglint:
      no-global: all
    testifylint:
      disable:
        - float-compare # some costs must be equal to the last bit
        - require-error
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/nodepack/nodepack

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
