package inspect

import (
	"testing"

	"github.com/coco/coco/sdk/store"
)

func TestHealthJudgements(t *testing.T) {
	for name, c := range map[string]struct {
		got  store.Finding
		want store.Severity
	}{
		"the advised version":      {judgeVersion("a", "3.5.18"), store.Healthy},
		"an older version":         {judgeVersion("a", "3.5.9"), store.Advice},
		"an unknown version":       {judgeVersion("a", "dev"), store.Unchecked},
		"room to spare":            {judgeQuota("a", 79, 100), store.Healthy},
		"nearly full":              {judgeQuota("a", 80, 100), store.Warning},
		"nearly the default quota": {judgeQuota("a", 1900<<20, 0), store.Warning},
		"no quota":                 {judgeQuota("a", 9<<30, -1), store.Healthy},
		"compacted lately":         {judgeCompaction(2*longHistory, false, false), store.Healthy},
		"compaction has stopped":   {judgeCompaction(2*longHistory, false, true), store.Advice},
		"young and uncompacted":    {judgeCompaction(10, true, true), store.Advice},
		"old and uncompacted":      {judgeCompaction(2*longHistory, true, true), store.Warning},
	} {
		if c.got.Severity != c.want || (c.got.Remedy == "") != (c.want == store.Healthy) {
			t.Errorf("%s: got %+v, want the severity %d", name, c.got, c.want)
		}
	}
}
