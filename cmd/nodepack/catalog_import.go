package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodepack/nodepack/internal/input/prices"
	"github.com/nodepack/nodepack/internal/report"
)

func newCatalogImportCommand() *cobra.Command {
	var options prices.Options
	var files []string
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Join sizes with prices into a catalog file",
		Long: `Import joins instance sizes with their prices and prints a catalog for --catalog.
Give the files in any order, or - for standard input. Their kinds are told from their content:

  AWS    describe-instance-types, describe-instance-type-offerings, get-products,
         describe-spot-price-history; with no account, a region's offer file and the pricing pages' data
  GCP    machine types, and the price file of Karpenter's provider
  Azure  resource SKUs, retail prices
  CSV    a table of name, cpu, memory and price, or of name and price alone, as is enough for AWS
  Nodes  the output of kubectl get nodes -o yaml, whose allocatable beats any formula

A type with no price is reported and left out. docs/catalogs.md gives the command that makes each file.`,
		Example: `  nodepack catalog import types.json zones.json on-demand.json spot.json > catalog.json
  nodepack catalog import machine-types.json prices.csv --region us-central1 > catalog.json
  kubectl get nodes -o yaml | nodepack catalog import - prices.csv > catalog.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Now = time.Now()
			return importCatalog(cmd, append(files, args...), options)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&files, "filename", "f", nil, "a `file` to read, as if it were an argument")
	choiceFlag(cmd, &options.Provider, "cloud", "", "give a table's sizes this cloud's overhead and labels", prices.AWS, prices.GCP, prices.Azure)
	flags.StringVar(&options.Region, "region", "", "the region to take, where the files cover several")
	flags.StringSliceVar(&options.Zones, "zones", nil, "the zones to take, or to assume where the files give none")
	flags.Int64Var(&options.MaxPods, "max-pods", 0, "the kubelet's pod limit (default: what the network allows on AWS, else 110)")
	flags.Int64Var(&options.DiskGiB, "disk-gib", 0, "the boot disk's size (default: 20 on AWS, 100 on GCP, 128 on Azure)")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		const most = 1_000_000
		switch {
		case len(files)+len(args) == 0:
			return usagef("name at least one file")
		case min(options.MaxPods, options.DiskGiB) < 0 || max(options.MaxPods, options.DiskGiB) > most:
			return usagef("--max-pods and --disk-gib take a number from 1 to %d", most)
		default:
			return nil
		}
	}
	return cmd
}

func importCatalog(cmd *cobra.Command, paths []string, options prices.Options) error {
	importer := prices.NewImporter(options)
	for _, path := range paths {
		if err := importFile(cmd, importer, path); err != nil {
			return err
		}
	}
	catalog, warnings, err := importer.Catalog()
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", report.Safe(warning))
	}
	if err != nil {
		return err
	}
	return catalog.Write(cmd.OutOrStdout())
}

func importFile(cmd *cobra.Command, importer *prices.Importer, path string) error {
	if path == "-" {
		return importer.Read("standard input", cmd.InOrStdin())
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return importer.Read(path, file)
}
