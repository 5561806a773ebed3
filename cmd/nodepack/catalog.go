package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodepack/nodepack/cmd/nodepack/internal/sizing"
	"github.com/nodepack/nodepack/instancetype"
)

func newCatalogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "catalog",
		Short: "Import, list and adjust instance types and prices",
		Example: `  nodepack catalog import machines.csv > catalog.json
  nodepack catalog list --catalog catalog.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newCatalogImportCommand(), newCatalogListCommand(), newCatalogAdjustCommand())
	return cmd
}

// selectionFlags are shared by the commands that work on some offerings of a catalog.
type selectionFlags struct {
	cmd            *cobra.Command
	path, selector string
}

func addSelectionFlags(cmd *cobra.Command) *selectionFlags {
	f := &selectionFlags{cmd: cmd}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&f.path, "catalog", "", "a catalog `file`, or - for standard input (default: built-in AWS us-east-1)")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "take the offerings whose nodes have these `labels`, written as for kubectl")
	cobra.CheckErr(cmd.MarkFlagFilename("catalog", manifestExtensions...))
	return f
}

func (f *selectionFlags) load() (catalog *instancetype.Catalog, selector labels.Selector, err error) {
	if selector, err = labels.Parse(f.selector); err != nil {
		return nil, nil, usagef("--selector: %w", err)
	}
	switch {
	case f.path == "" && f.cmd.Flags().Changed("catalog"):
		err = usagef("--catalog is empty")
	case f.path != "-":
		catalog, err = sizing.ReadCatalog(f.path)
	default:
		if catalog, err = instancetype.Read(f.cmd.InOrStdin()); err != nil {
			err = fmt.Errorf("standard input: %w", err)
		}
	}
	return catalog, selector, err
}
