// Package workloads makes synthetic batches of pods and days of a cluster from a seed, for comparing packers and autoscalers.
// They need no files. A name is a kind and a size, such as "web-3000", and one name and seed give one result.
//
// On-demand prices are those of [instancetype.Builtin]. Spot prices are made up: the seed gives each family in each zone
// a share of the on-demand price from 30% to 65%, and one in ten no spot offering.
package workloads
