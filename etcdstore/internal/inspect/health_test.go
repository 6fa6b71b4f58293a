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
		"the advised version":      {versionFinding("a", "3.5.18"), store.Healthy},
		"an older version":         {versionFinding("a", "3.5.9"), store.Advice},
		"an unknown version":       {versionFinding("a", "dev"), store.Unchecked},
		"room to spare":            {quotaFinding("a", 79, 100), store.Healthy},
		"nearly full":              {quotaFinding("a", 80, 100), store.Warning},
		"nearly the default quota": {quotaFinding("a", 1900<<20, 0), store.Warning},
		"no quota":                 {quotaFinding("a", 9<<30, -1), store.Healthy},
		"compacted lately":         {compactionFinding(2*longHistory, false, false), store.Healthy},
		"compaction has stopped":   {compactionFinding(2*longHistory, false, true), store.Advice},
		"young and uncompacted":    {compactionFinding(10, true, true), store.Advice},
		"old and uncompacted":      {compactionFinding(2*longHistory, true, true), store.Warning},
	} {
		if c.got.Severity != c.want || (c.got.Remedy == "") != (c.want == store.Healthy) {
			t.Errorf("%s: got %+v, want the severity %d", name, c.got, c.want)
		}
	}
}
