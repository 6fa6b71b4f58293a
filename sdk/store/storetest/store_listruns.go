package storetest

import (
	"maps"
	"time"

	"github.com/coco/coco/sdk/internal/rig"
	"github.com/coco/coco/sdk/store"
)

var listsRuns = implements[store.RunLister]

// listRuns reads every page, and returns each run by its name and run.
func (e *env) listRuns(name string, limit int) map[[2]string]store.Run {
	e.Helper()
	all := map[[2]string]store.Run{}
	for cursor := ""; ; {
		runs, next, err := optional[store.RunLister](e.Store).ListRuns(e.Ctx, name, cursor, limit)
		e.OK(err)
		for _, r := range runs {
			all[[2]string{r.Name, r.Run}] = r
		}
		if cursor = next; cursor == "" {
			return all
		}
	}
}

var listRunsCases = []testCase{
	{name: "pages have every run, of one name or of all", needs: listsRuns, run: func(e *env) {
		h, start := e.grant(long), time.Now()
		tokens := map[[2]string]int64{}
		for _, name := range awkwardNames {
			c := h.join(store.Resource{Kind: store.KindOnce, Name: name})
			for _, run := range []string{"monday", name} {
				e.OK(h.RecordRun(e.Ctx, c, run, long))
				tokens[[2]string{name, run}] = c.Token
			}
		}
		listed := e.listRuns("", 25)
		e.True(maps.EqualFunc(listed, tokens, func(r store.Run, token int64) bool { return r.Token == token && !r.Unreadable }),
			"got the runs %v, want the tokens %v", listed, tokens)
		for _, r := range listed {
			e.True(r.Expires.IsZero() || r.Expires.Sub(start.Add(long)).Abs() < long/2, "%+v was to be kept for %v from %v", r, long, start)
		}
		for _, name := range []string{"a", "a*", "a/", "[a]", `a\`} {
			own := e.listRuns(name, 1000)
			e.True(len(own) == 2 && own[[2]string{name, name}].Token == tokens[[2]string{name, name}], "%q has the runs %v", name, own)
		}
	}},
	{name: "a run that is forgotten runs again, and no other", needs: listsRuns, run: func(e *env) {
		pod := e.pod()
		e.True(e.runs(pod, "monday") && e.runs(pod, "monday2"), "a new run did not run")
		for _, want := range []bool{true, false} {
			found, err := optional[store.RunLister](e.Store).ForgetRun(e.Ctx, "job", "monday")
			e.OK(err)
			rig.Equal(e.Rig, "found", found, want)
		}
		rig.Equal(e.Rig, "the runs listed", len(e.listRuns("job", 1000)), 1)
		e.True(e.runs(pod, "monday"), "a forgotten run did not run")
		e.True(!e.runs(pod, "monday2"), "another run was forgotten too")
	}},
}
