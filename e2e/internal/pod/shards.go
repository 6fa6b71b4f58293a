package main

import (
	"time"

	"github.com/coco/coco/e2e/internal/history"
)

// shardTerm is how long the keeper holds a shard. It is granted them at about the same time, so it
// releases them together too.
const shardTerm = 4 * time.Second

// shardJobs has a job for each shard if this pod is their keeper or their standby. Those two pods so
// have hundreds of claims nearly all the time, which one holds and the other waits on.
func (p *pod) shardJobs() (jobs []func(worker)) {
	for i := range p.shards {
		name := history.ShardName(i)
		switch p.index {
		case history.ShardKeeper:
			jobs = append(jobs, func(w worker) { w.holdShard(name, shardTerm) })
		case history.ShardStandby:
			jobs = append(jobs, func(w worker) {
				w.holdShard(name, 50*time.Millisecond)
				// While the keeper is away, the standby would otherwise take the shards again and again.
				time.Sleep(shardTerm / 4)
			})
		}
	}
	return jobs
}

func (w worker) holdShard(name string, d time.Duration) {
	// At the usual pace, hundreds of holds would keep the pod busy with nothing but looking at them.
	w.glance *= 10
	w.holdLock(name, d)
}
