package prices_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodepack/nodepack/internal/input/prices"
)

const plainTable = "name,cpu,memory,price\nsmall,2,7.5,0.25\nlarge,64,1024,1.125\n"

const fullTable = `name,cpu,memory,gpus,pods,disk,arch,reserved cpu,reserved memory (MiB),zone,capacity type,count,price,example.com/rack,notes
blade,64,512,2,250,1 TiB,aarch64,500m,2048,east,Reserved,12,0.1,r1,bought in May
blade,,,,,,,,,east,On demand,,2,,
blade,,,,,,,,,west,,,3,,
quoted,8,32,,,,,,,,,,tbd,,
`

func TestTableAsSpreadsheetsSaveIt(t *testing.T) {
	want, _ := imported(t, prices.Options{}, plainTable)
	require.Equal(t, "cpu=2 memory=7680Mi", resources(want["small"]))
	require.Equal(t, "cpu=64 memory=1Ti", resources(want["large"]))
	require.Equal(t, []string{"on-demand 1.125"}, offerings(want["large"]))

	for name, text := range map[string]string{
		"byte-order mark":       "\ufeff" + plainTable,
		"CRLF":                  strings.ReplaceAll(plainTable, "\n", "\r\n"),
		"CR":                    strings.ReplaceAll(plainTable, "\n", "\r"),
		"semicolons":            strings.ReplaceAll(plainTable, ",", ";"),
		"tabs":                  strings.ReplaceAll(plainTable, ",", "\t"),
		"padding":               strings.ReplaceAll(plainTable, ",", " , "),
		"decimal commas":        "name;cpu;memory;price\nsmall;2;7,5;0,25\nlarge;64;1.024;1,125\n",
		"quoted decimal commas": "name,cpu,memory,price\nsmall,2,\"7,5\",\"0,25\"\nlarge,64,1 024,\"1,125\"\n",
		"thousands":             "name,cpu,memory,price\nsmall,2,7.5,0.25\nlarge,64.0,\"1,024\",1.125\n",
		"other headings":        "Hourly Price ($),RAM_GB,vCPUs,InstanceType\n0.25,7.5,2,small\n1.125,1024,64,large\n",
		"upper case":            "NAME,CPU,MEMORY,PRICE" + plainTable[len("name,cpu,memory,price"):],
		"units in headings":     "name,cpu,memoryMiB,cost per month\nsmall,2,7680,182.5\nlarge,64,1048576,821.25\n",
		"units in cells":        "name,cpu,memory,price\nsmall,2000m,7.5 GB,$0.25/hr\nlarge,64 vCPUs,1Ti,USD 27 per day\n",
		"units in a row":        "name,cpu,memory,price\n,cores,MiB,$/day\nsmall,2,7680,6\nlarge,64,1048576,27\n",
		"empty rows":            ",,,\n\n" + strings.ReplaceAll(plainTable, "\n", "\n,,,\n\n"),
		"empty columns":         ",name,cpu,memory,price,\n,small,2,7.5,0.25,\n,large,64,1024,1.125,,\n",
		"title rows":            "Our \"best\" prices; 2026,,,\nPrice,list\n" + plainTable,
		"separator line":        "sep=;\n" + strings.ReplaceAll(plainTable, ",", ";"),
		"title in brackets":     "[Draft] prices\n" + plainTable,
		"comments and sums":     "# From finance\n" + plainTable + "# gone,1,1,1\nTotal,66,1031.5,1.375\nSource: the 2026 contract,,,\n",
		"two pages":             plainTable + plainTable,
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := imported(t, prices.Options{}, text)
			assert.Equal(t, want, got)
		})
	}
}

func TestTableNamesTheFault(t *testing.T) {
	const header = "name,cpu,memory,price\n"
	for want, text := range map[string]string{
		`nor a table with a header such as`:                           "small,2,8,0.25",
		`line 1: a size needs a cpu and a memory column`:              "name,cpu,Speicher,price\n",
		`line 1: columns "price" and "cost" both give the price`:      "name,price,cost\n",
		`line 2: has 5 cells where the header has 4; is a decimal`:    header + "small,2,8,0,25",
		`line 2: column "price": "1,125" could be a decimal or thous`: header + `small,2,8,"1,125"`,
		`line 2: column "price": "1.125" could be a decimal or thous`: "name;cpu;memory;price\nsmall;2;8;1.125",
		`line 3: column "price": "ask" is not a number`:               header + "\nsmall,2,8,ask",
		`column "price": "-1" is not a number of 0 or more`:           header + "small,2,8,-1",
		`column "price": "(1)" is not a number of 0 or more`:          header + "small,2,8,(1)",
		`column "price": "1.2.3" is not a number`:                     header + "small,2,8,1.2.3",
		`column "price": "1e999" is not a number`:                     header + "small,2,8,1e999",
		`column "price": "2k" is not the price of a node`:             header + "small,2,8,2k",
		`column "price per GB": "2" is not the price of a node`:       "name,price per GB\nsmall,2",
		`column "cpu": "2 x 16" is not a number of CPUs`:              header + "small,2 x 16,8,1",
		`column "cpu": "1e30" is too large`:                           header + "small,1e30,8,1",
		`column "memory": "8192" is very large as GiB`:                header + "small,2,8192,1",
		`column "memory": "" gives no memory`:                         header + "small,2,,1",
		`column "arch": "sparc" is not an architecture`:               "name,price,arch\nsmall,1,sparc",
		`line 2: has no name`:                                         header + ",2,8,1",
		`line 3: "small" has another size`:                            header + "small,2,8,1\nsmall,4,8,1",
		`line 3: "small" has another on-demand price`:                 header + "small,2,8,1\nsmall,2,8,2",
		`save it as "CSV UTF-8"`:                                      header + "small,2,8,1 \x80",
		`has a line longer than the limit`:                            strings.Repeat(",", 70_000),
		`has more than the limit of 100000 types`:                     header + strings.Join(lo.Times(100_001, strconv.Itoa), ",2,8,1\n"),
		`parse error on line 2`:                                       header + `"small,2,8,1`,
		`"small": has one count for several zones`:                    "name,cpu,memory,zone,count,price,spot\nsmall,2,8,,3,1\nsmall,,,a,,,1\nsmall,,,b,,,1",
	} {
		_, _, err := tryImport(prices.Options{}, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestTableWithEveryColumn(t *testing.T) {
	types, warnings := imported(t, prices.Options{}, fullTable)
	blade := types["blade"]
	assert.Equal(t, "cpu=64-500m ephemeral-storage=1Ti-104857Mi memory=512Gi-2Gi nvidia.com/gpu=2 pods=250", resources(blade))
	assert.Equal(t, []string{"east on-demand 2", "east reserved 0.1", "west on-demand 3"}, offerings(blade))
	assert.Equal(t, new(int32(12)), blade.Offerings[1].Count)
	assert.Equal(t, map[string]string{"kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux", "example.com/rack": "r1"}, blade.Labels)
	assert.NotContains(t, types, "quoted")
	assert.Contains(t, warnings, "left out, as they have no price: quoted")
	assert.Contains(t, warnings, "are passed over: notes")
}

func TestTableTakesACloudsOverhead(t *testing.T) {
	table := "name,cpu,memory,price\nc4a-standard-2,2,8,0.09"
	types, _ := imported(t, prices.Options{Provider: prices.GCP, Zones: []string{"us-central1-a"}}, table)
	assert.Contains(t, resources(types["c4a-standard-2"]), "memory=8Gi-2149Mi")
	assert.Equal(t, "arm64", types["c4a-standard-2"].Labels["kubernetes.io/arch"])
	assert.Equal(t, []string{"us-central1-a on-demand 0.09"}, offerings(types["c4a-standard-2"]))
}

func TestTableOfAComparisonSite(t *testing.T) {
	catalog, _, err := tryImport(prices.Options{}, `Name,API Name,Instance Memory,vCPUs,On Demand
T3 Small,t3.small,2.0 GiB,2 vCPUs for a 4h 48m burst,$0.0300 hourly
C5 Large,c5.large,4.0 GiB,2 vCPUs,unavailable`)
	require.NoError(t, err)
	require.Len(t, catalog.InstanceTypes, 1)
	small := catalog.InstanceTypes[0]
	assert.Equal(t, "t3.small", small.Name)
	assert.EqualValues(t, 2, small.Capacity.Cpu().Value())
	assert.InDelta(t, 0.03, small.Offerings[0].Price, 1e-9)
}
