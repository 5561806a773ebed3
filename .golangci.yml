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
        solver:
          files: ["**/internal/solver/*.go", "!$test"]
          allow: [$gostd, github.com/samber/lo, github.com/nodepack/nodepack/internal/bitset]
        model:
          files: ["**/internal/cluster/*.go", "**/constraints/*.go", "**/instancetype/*.go", "!$test"]
          deny: &search
            - { pkg: github.com/nodepack/nodepack/internal/compile, desc: it must know nothing of the search }
            - { pkg: github.com/nodepack/nodepack/internal/solver, desc: it must know nothing of the search }
            - { pkg: github.com/nodepack/nodepack/internal/engine, desc: it must know nothing of the search }
            - { pkg: github.com/nodepack/nodepack/internal/consolidate, desc: it must know nothing of the search }
        edges:
          files: ["**/internal/{manifest,operator,nodeclass,cloud,report,sizing}/*.go", "**/binpack/provision/*.go", "**/cmd/nodepack/*.go", "!$test"]
          deny: *search
        verify:
          files: ["**/internal/verify/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/nodepack/nodepack/internal/nodelabel] # a table of facts
          deny:
            - { pkg: github.com/nodepack/nodepack/internal, desc: a second reading shares no logic with the first }
        inward:
          files: ["**/internal/{cluster,compile,engine,consolidate}/*.go", "!$test"]
          deny:
            - { pkg: github.com/nodepack/nodepack/binpack, desc: the public face calls inward and never the reverse }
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
