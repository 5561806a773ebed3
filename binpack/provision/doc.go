// Package provision is the loop around a packer: it gathers pending pods into batches, packs them,
// launches the nodes and sees each through to being ready. It does no I/O itself.
// The caller's [Cluster] reads the cluster and talks to the cloud.
//
//   - Nodes on their way count as capacity, so a pod is not bought for twice, even across a restart.
//   - An offering with no capacity is left out for a while, and its pods are packed again at once.
//   - Other failures back off, from a second up to a minute, and an offering or a zone that keeps failing gives way to another.
//   - An instance that vanishes or never becomes ready is replaced, elsewhere if possible. Meanwhile later batches go ahead.
//   - Cancelling never cuts a launch short, so no instance goes unrecorded.
//
// With [Loop.Bind] the loop steers each pod to its planned node, and with [Loop.Evict] it also scales down,
// replaces the nodes that [Loop.Disruption] names, and empties those of [Loop.Deadlines] in time.
//
// Inside, a few small machines (batcher, launcher, binder, drainer) are each handed a view of the cluster and the time,
// and share a ledger of the work in hand. After a slow call the loop looks again, and sees to deadlines first.
//
// Work is logged in rounds. Each record of a round has the same "round" attribute, and the last is
// "Watching for pod events". While anything waits, a record says what for at least every five minutes, as does [Loop.Status].
package provision
