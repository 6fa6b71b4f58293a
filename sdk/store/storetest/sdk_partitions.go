package storetest

import (
	"context"
	"time"

	"github.com/coco/coco/internal/partition"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var partitionCases = []testCase{
	{name: "a join and an exit move only what they must", run: func(e *env) {
		fleet, a, b, c := e.Fleet(), e.pod(), e.pod(), e.pod()
		oldest := fleet.Join(a, 12)
		fleet.Balanced(0, 12, a)
		second := fleet.Join(b, 12)
		fleet.Balanced(0, 12, a, b)
		rig.Equal(e.Rig, "starts with two members", fleet.Starts(), 12+6)
		third := fleet.Join(c, 12)
		fleet.Balanced(0, 12, a, b, c)
		rig.Equal(e.Rig, "moves for a join", fleet.Starts(), 4)

		oldest.Cancel()
		e.OK(oldest.Wait())
		fleet.Balanced(0, 12, b, c)
		rig.Equal(e.Rig, "moves for an exit", fleet.Starts(), 4)

		e.OK(b.Shutdown(e.Ctx))
		e.OK(c.Shutdown(e.Ctx))
		e.OK(second.Wait())
		e.OK(third.Wait())
		e.Queued(store.Resource{Kind: store.KindPartitionSet, Name: rig.FleetName}, 0)
		for number := range 12 {
			e.Queued(partition.Resource(rig.FleetName, number), 0)
		}
	}},
	{name: "a function that ignores its context blocks only its own partition", run: func(e *env) {
		fleet, a, b := e.Fleet(), e.pod(), e.pod()
		stuck, free := context.WithCancel(e.Ctx)
		defer free()
		leaving := fleet.JoinWith(a, 4, func(ctx context.Context, number int) error {
			if number == 0 {
				ctx = stuck
			}
			<-ctx.Done()
			return nil
		})
		fleet.Balanced(0, 4, a)
		fleet.Join(b, 4)
		leaving.Cancel()
		fleet.Balanced(0, 3, b)
		e.Queued(partition.Resource(rig.FleetName, 0), 2)
		leaving.Blocked()
		free()
		e.OK(leaving.Wait())
		fleet.Balanced(0, 4, b)
	}},
	{name: "members with different counts serve every partition, each once", run: func(e *env) {
		fleet, old, wide := e.Fleet(), e.pod(), e.pod()
		first := fleet.Join(old, 4)
		fleet.Balanced(0, 4, old)
		fleet.Join(wide, 12)
		e.Eventually("both work, on all partitions", func() bool {
			few, many := len(fleet.Share(old)), len(fleet.Share(wide))
			return few > 0 && few+many == 12
		})
		first.Cancel()
		fleet.Balanced(0, 12, wide)
	}},
	{name: "a member that is cut off is told first, and joins again", sleeps: true, run: func(e *env) {
		fleet, a, b := e.Fleet(), e.mortalPod(), e.pod()
		fleet.Join(a, 4)
		fleet.Balanced(0, 4, a)
		fleet.Join(b, 4)
		fleet.Balanced(0, 4, a, b)
		work := fleet.Owners()[fleet.Share(a)[0]].Ctx
		a.Link.Cut()
		fleet.Balanced(mortal+time.Second, 4, b)
		e.Is(context.Cause(work), sdk.ErrLost)
		a.Link.Heal()
		fleet.Balanced(rig.Bound, 4, a, b)
	}},
}
